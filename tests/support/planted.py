"""Private values to plant in events, the ways in which an agent may write them, and a search for them.

The search shares no code with the product. Every planted value has a rare core, and the search looks for that.
"""

import json
import random
import re
import reprlib
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, unquote

_SYLLABLES = [consonant + vowel for consonant in "qxzjkvw" for vowel in "aeiou"]


@dataclass(frozen=True)
class Person:
    national: str
    """The ten digits of a phone number, without a country code or a zero."""
    surname: str
    user: str
    street: str
    handle: str

    @property
    def name(self):
        return f"Zoë {self.surname.title()}"

    @property
    def email(self):
        return f"{self.user}@example.org"

    @property
    def address(self):
        return f"{self.street.title()} Road 7, " + "behind the old mill, " * 30 + f"ask for {self.street}"

    def phones(self):
        n = self.national
        parts = n[:3], n[3:6], n[6:]
        spaced = ["({}) {}-{}", "+44 {} {} {}", "0{}/{}.{}", "+44 (0){} {}{}", "0044-{}-{}-{}"]
        return [n, f"0{n}", f"+44{n}", int(n), int(f"44{n}"), float(n), *(form.format(*parts) for form in spaced)]

    def cores(self, part):
        """The first and the last `part` characters of each rare word or number."""
        words = (self.national, self.surname, self.user, self.street, self.handle)
        return [end for word in words for end in (word[:part], word[-part:])]


def people(count, seed):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(_SYLLABLES, k=6))

    return [Person(str(rng.randrange(2 * 10**9, 10**10)), word(), word(), word(), word()) for _ in range(count)]


REWRITES = {
    "as it is": str,
    "upper case": str.upper,
    "lower case": str.lower,
    "in a URL": lambda text: f"https://x.test/?to={quote(text, safe='')}&a=1",
    "in a form": quote_plus,
    "encoded twice": lambda text: quote(quote(text)),
    "as JSON": json.dumps,
    "as JSON twice": lambda text: json.dumps(json.dumps(text)),
    "as bytes": lambda text: repr(text.encode()),
    "as HTML": lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    "by reprlib": reprlib.repr,
}


def leaks(text, planted, part=6):
    """The cores that the text has. Digits count only in a run that a phone number or a part of one could give."""
    text = unquote(unquote(text)).lower()
    letters = re.sub(r"[^a-z]", "", text)
    runs = (re.sub(r"\D", "", run) for run in re.findall(r"(?<![\w.])[\d(+][\d ()+./-]{4,}", text))
    numbers = {digits for run in runs for digits in (run, run.removesuffix("0"))}

    def found(core):
        if core.isdecimal():
            return any(each.startswith(core) or each.endswith(core) for each in numbers)
        return core in letters

    return [core for person in planted for core in person.cores(part) if found(core)]
