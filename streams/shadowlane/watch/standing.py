"""How a scenario stands: its modes, open alerts and gates."""

from dataclasses import asdict
from typing import Any

import orjson
import pyarrow as pa

from shadowlane.config.rollout import Mode
from shadowlane.rollout.gates import overall
from shadowlane.watch.records import STANDINGS, alert_rows
from shadowlane.watch.watch import Watch

_LISTED_ALERTS = 200
_JUDGED_CITIES = 100


def standing(watch: Watch, city: str | None, gate: Mode) -> dict[str, Any]:
    rollout = watch.rollout
    known = [each for each in dict.fromkeys([*rollout.cities, *rollout.modes.stored]) if each]
    cities = known if city is None else [city]
    return {
        "city": city,
        "mode": rollout.modes.of(city),
        "cities": {each: rollout.modes.of(each) for each in cities},
        "learning": [each for each in cities if watch.detector.learning(each)],
        "toggle": watch.steering().toggle.model_dump(mode="json"),
        "alerts": alert_rows(rollout.alerts_of(city)[:_LISTED_ALERTS]).drop_columns("revision").to_pylist(),
        **_verdict(watch, city, gate),
    }


def survey(watch: Watch) -> dict[str, Any]:
    """The scenario and each city, each with the gates of its next mode."""

    def place(city: str | None) -> dict[str, Any]:
        mode = watch.rollout.modes.of(city)
        verdict = _verdict(watch, city, Mode.WEAK if mode == Mode.OBSERVE else Mode.STRONG)
        del verdict["reasons"]
        return {"mode": mode, "learning": watch.detector.learning(city), **verdict}

    cities = [city for city in watch.rollout.cities if city]
    return place(None) | {
        "strong": _verdict(watch, None, Mode.STRONG),
        "cities": {city: place(city) for city in cities[:_JUDGED_CITIES]},
        "modes": {city: mode for city, mode in watch.rollout.modes.stored.items() if city},
    }


def survey_rows(watch: Watch) -> dict[str, pa.Table]:
    return {"standings": pa.table([[watch.memory.revision], [orjson.dumps(survey(watch))]], schema=STANDINGS)}


def _verdict(watch: Watch, city: str | None, gate: Mode) -> dict[str, Any]:
    checks = watch.rollout.checks(city, gate, watch.now)
    reasons = [check.reason for check in checks]
    return {"verdict": overall(checks), "for_mode": gate, "reasons": reasons, "gates": list(map(asdict, checks))}
