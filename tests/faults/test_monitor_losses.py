"""Kafka removes the messages that the monitor has yet to count."""

from aiokafka.admin import NewTopic

from tests.support.fleet import Fleet
from tests.support.orders import AGENT, SCENARIO, orders
from tests.support.project import eventually
from tests.support.topics import (
    committed,
    delete_topic,
    end_offsets,
    expire_offsets,
    expire_records,
    produce,
    with_admin,
)


def test_the_monitor_counts_removed_messages_and_refuses_a_replaced_topic(project, kafka, topic):
    project.configure(SCENARIO | {"topic": topic}, AGENT, kafka=kafka | {"partitions": 1})
    decisions, events = f"{kafka['prefix']}.decisions", list(orders(300))

    def end():
        return sum(end_offsets(kafka, decisions).values())

    service, fleet = project.serve("--role", "monitor"), Fleet(project, "mirror")
    produce(kafka, topic, events[:100])
    eventually(lambda: committed(kafka, "mirror.dispatch"), 100)
    fleet.stop()
    eventually(lambda: committed(kafka, "monitor"), counted := end())
    service.stop()

    fleet.start("mirror")
    produce(kafka, topic, events[100:200])
    eventually(lambda: committed(kafka, "mirror.dispatch"), 200)
    fleet.stop()
    removed = end() - counted
    expire_records(kafka, decisions)
    expire_offsets(kafka, "monitor")
    produce(kafka, topic, events[200:])
    service = project.serve()
    eventually(lambda: project.sql("SELECT messages FROM losses WHERE role = 'monitor'"), [{"messages": removed}])
    eventually(lambda: project.value("SELECT evaluated FROM totals"), 200)
    assert service.metric('shadowlane_lost_messages_total{role="monitor"') == removed
    service.stop()

    delete_topic(kafka, decisions)
    with_admin(kafka, lambda admin: admin.create_topics([NewTopic(decisions, 1, 1)]))
    assert "was deleted and created again, and" in project.run("run", code=1).stderr
