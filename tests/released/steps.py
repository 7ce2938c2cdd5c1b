"""What a user does and sees. The release went through these steps for the fixture, and the tests repeat them."""

import json
import shutil
from urllib.parse import urlencode

from tests.support.project import eventually
from tests.support.topics import everything, produce

SCENARIO = "/v1/scenarios/dispatch"
ORDERS = "released-orders"
LIVE = "run = 'live' AND scenario = 'dispatch'"


def use_config(project, name, kafka=None):
    shutil.copy(project.folder / name, project.folder / "shadowlane.yaml")
    project.environment["LISTEN"] = f"127.0.0.1:{project.port}"
    if kafka:
        project.environment["BROKERS"] = kafka["brokers"]


def use_seed(project):
    """Starts the monitor afresh, from the baseline of the replay."""
    config = json.loads((project.folder / "shadowlane.yaml").read_text())
    config["scenarios"]["dispatch"]["alerts"] = {"seed": "march"}
    project.write("shadowlane.yaml", json.dumps(config))
    shutil.rmtree(project.folder / "data/monitor")


def lines(project, name):
    return (project.folder / f"events/{name}.jsonl").read_bytes().splitlines()


def rows(project, columns_by_view):
    """The rows of several views. One query reads them all, because each start of the command takes a second."""
    selects = []
    for view, columns in columns_by_view.items():
        row = f"formatRowNoNewline('JSONCompactEachRow', `{'`, `'.join(columns)}`)"
        selects.append(f"SELECT '{view}' AS view, {row} AS row FROM {view}")
    found = {view: [] for view in columns_by_view}
    for each in project.sql(" UNION ALL ".join(selects)):
        found[each["view"]].append(dict(zip(columns_by_view[each["view"]], json.loads(each["row"]), strict=True)))
    return found


def gate_figures(gates):
    """The gates by name, without their wording."""
    return {gate["gate"]: {key: gate[key] for key in ("verdict", "figure", "needs")} for gate in gates}


class Live:
    """A running service, which gets the orders of the scenario `dispatch` over HTTP or through Kafka."""

    def __init__(self, project, kafka=None):
        self._project, self._kafka = project, kafka
        self.service = project.serve()

    def call(self, method, path, body=None):
        status, reply = self.service.call(method, path, body)
        assert status == 200, reply
        return reply

    def wait_for_lease(self):
        eventually(lambda: self.service.metric('shadowlane_leased{scenario="dispatch"}'), 1)

    def send(self, name):
        if self._kafka:
            produce(self._kafka, ORDERS, lines(self._project, name))
        else:
            assert self.service.post("/v1/events/dispatch", lines(self._project, name))[0] == 200

    def decide(self, name):
        """Sends the orders, and returns what the executor is told, by order."""
        self.wait_for_lease()
        orders = lines(self._project, name)
        if not self._kafka:
            replies = [self.service.post("/v1/decide/dispatch", [order])[1] for order in orders]
            return {reply["order_id"]: reply for reply in replies}
        wanted = {json.loads(order)["order"]["id"] for order in orders}

        def told():
            messages = map(json.loads, everything(self._kafka, "released.executions"))
            return {message["order_id"]: message for message in messages if message["order_id"] in wanted}

        self.send(name)
        eventually(lambda: len(told()), len(wanted))
        return told()

    def wait_until_counted(self, name):
        """Waits until every order of the file is stored, and is counted in a closed window."""
        times = [json.loads(line)["at"] for line in lines(self._project, name) if b'"at"' in line]
        since = f"toDateTime('{times[0][:19]}', 'UTC')"
        query = (
            f"SELECT (SELECT sum(evaluated) FROM windows WHERE {LIVE} AND minute >= {since}) AS counted, "
            f"count() AS stored FROM decisions WHERE {LIVE} AND time >= {since}"
        )
        eventually(lambda: self._project.sql(query), [{"counted": len(times), "stored": len(times)}])

    def status(self):
        """The modes, the toggle and the open alerts, and the gates of each mode for the scenario and each city."""
        status = self.call("GET", f"{SCENARIO}/mode")
        status["alerts"] = {alert["id"]: alert for alert in status["alerts"]}
        status["verdicts"] = {}
        for place in [{}, *({"city": city} for city in status["cities"])]:
            for mode in ("weak", "strong"):
                reply = self.call("GET", f"{SCENARIO}/verdict?{urlencode(place | {'mode': mode})}")
                name = f"{mode} in {place.get('city', 'the scenario')}"
                status["verdicts"][name] = {"verdict": reply["verdict"], "gates": gate_figures(reply["gates"])}
        return status

    def open_alerts_after(self, name):
        self.wait_until_counted(name)
        return self.call("GET", f"{SCENARIO}/mode")["alerts"]

    def carry_on(self):
        """Sends the rest of the morning. Returns what was executed, and the open alerts after each part."""
        seen = {"told": self.decide("incidents-go-on")}
        seen["incidents-go-on"] = self.open_alerts_after("incidents-go-on")
        return seen | self.calm_and_new_incidents()

    def calm_and_new_incidents(self):
        seen = {}
        for name in ("ordinary", "new-incidents"):
            self.send(name)
            seen[name] = self.open_alerts_after(name)
        return seen | {"modes": self.call("GET", f"{SCENARIO}/mode")["cities"]}


def finish_join(project, kafka):
    """Sends the decision that one order is waiting for. Returns the decisions, once their window has closed."""
    produce(kafka, "released-dispatches", lines(project, "last-pickup-decision"))
    count, where = len(lines(project, "pickups")), "WHERE scenario = 'pickup'"
    counts = f"SELECT (SELECT sum(compared) FROM windows {where}) AS counted, count() AS stored FROM decisions {where}"
    eventually(lambda: project.sql(counts), [{"counted": count, "stored": count}])
    return project.sql(f"SELECT decision_id, order_id, choice, production FROM decisions {where} ORDER BY order_id")
