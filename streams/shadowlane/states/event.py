"""An entity's state as the event itself reports it."""

from collections.abc import Sequence

from shadowlane.config.scenario import EventOptions, Scenario
from shadowlane.intake.mapping import as_label
from shadowlane.intake.paths import Event, value_at
from shadowlane.states.record import Record

_OTHER = "the event does not describe it"


class EventState:
    def __init__(self, entity: str, scenario: Scenario) -> None:
        source, options = scenario.state[entity], scenario.options
        self._field, self._id = source.state_field.replace("[]", ""), source.id and source.id.replace("[]", "")
        self._holder = self._field.rpartition(".")[0]
        keys = self._field.split(".")
        # Where the path may meet a list: the list's path, and then the paths of the state and the id in an item.
        self._lists = []
        for above, below in ((".".join(keys[:i]), ".".join(keys[i:])) for i in range(1, len(keys))):
            listed = options.id if isinstance(options, EventOptions) and options.field == above else None
            self._lists.append((above, below, self._id.removeprefix(f"{above}.") if self._id else listed))

    def record(self, event: Event, entity_id: str, fields: Sequence[str]) -> Record:
        """The first of the fields is the state. The others are read beside it."""
        holder = value_at(event, self._holder) if self._holder else event
        state = value_at(event, self._field)
        if state is not None and self._id and as_label(value_at(event, self._id)) != entity_id:
            return _OTHER
        for above, below, id_path in self._lists if state is None else ():
            if type(items := value_at(event, above)) is list:
                listed = [each for each in items if not id_path or as_label(value_at(each, id_path)) == entity_id]
                if len(listed) != 1:
                    return _OTHER
                holder, state = listed[0], value_at(listed[0], below)
        record = {fields[0]: state}
        for field in fields[1:]:
            record[field] = value_at(holder, field)
        return record
