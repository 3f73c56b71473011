import queue
import threading

from surgical_perception.ros.worker import Worker


def test_the_newest_item_wins_and_stopping_ends_the_work():
    taken, go_on = queue.Queue(), threading.Event()

    def work(items):
        for item in items:
            taken.put(item)
            go_on.wait()
        taken.put("ended")

    worker = Worker(work)
    worker.start()
    assert not worker.put(1) and taken.get(timeout=60) == 1
    assert [worker.put(2), worker.put(3)] == [False, True] and not worker.join(0)
    go_on.set()
    assert taken.get(timeout=60) == 3
    worker.stop()
    assert worker.join(60) and taken.get_nowait() == "ended"
