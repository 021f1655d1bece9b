"""Threads, forks, shutdown and other effects of a Scorer on its host process."""

import multiprocessing
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from funny_runtime import Scorer
from funny_runtime.inference.session import create_session_options
from helpers import ROOT, make_varied_pairs, run_python

PAIRS = make_varied_pairs(24)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_scorer_is_thread_safe(scorer):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(scorer.score_many, [PAIRS] * 8))
    assert [r.tolist() for r in results] == [scorer.score_many(PAIRS).tolist()] * 8


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_scorer_survives_fork_while_other_threads_score():
    scorer = Scorer(threads=2)
    expected = scorer.score_many(PAIRS).tolist()
    done = threading.Event()

    def score_until_done():
        while not done.is_set():
            scorer.score_many(PAIRS)

    def run_child():
        sys.exit(scorer.score_many(PAIRS).tolist() != expected)

    scoring_thread = threading.Thread(target=score_until_done)
    scoring_thread.start()
    try:
        for _ in range(8):
            process = multiprocessing.get_context("fork").Process(target=run_child, daemon=True)
            process.start()
            process.join(60)
            assert process.exitcode == 0
    finally:
        done.set()
        scoring_thread.join()


def test_scorer_pickles_by_reference_and_works_under_spawn(scorer):
    assert len(pickle.dumps(scorer)) < 300
    assert pickle.loads(pickle.dumps(scorer)) is pickle.loads(pickle.dumps(scorer))
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert pool.starmap(scorer.score, PAIRS) == pytest.approx(scorer.score_many(PAIRS))


def test_scorer_uses_no_threads_or_cpu_between_calls():
    before = threading.active_count()
    Scorer(threads=4).score_many(PAIRS)
    assert threading.active_count() == before
    start = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - start < 0.1


def test_scoring_does_not_change_switch_interval(monkeypatch):
    intervals = []
    monkeypatch.setattr(sys, "setswitchinterval", intervals.append)
    assert len(Scorer("fast", threads=4).score_many(PAIRS * 20)) == 480
    assert intervals == []


def test_import_installs_no_exit_or_fork_handler():
    run_python("""
import atexit, os, numpy, queue, threading
handlers = []
atexit.register = handlers.append
os.register_at_fork = lambda **hooks: handlers.extend(hooks.values())
from funny_runtime import Scorer
assert not [handler for handler in handlers if "funny" in str(handler.__module__)], handlers
""")


def test_shutdown_barrier_times_out_on_blocked_call():
    run_python("""
import threading
from funny_runtime.inference import shutdown
shutdown.SHUTDOWN_TIMEOUT_SECONDS = 0.1
started = threading.Event()
block = lambda: (started.set(), threading.Event().wait())
threading.Thread(target=shutdown.get_shutdown_barrier().call, args=[block], daemon=True).start()
started.wait()
""")


def test_import_prints_nothing_and_loads_no_model():
    result = run_python("import sys, funny_runtime; assert 'onnxruntime' not in sys.modules")
    assert result.stdout + result.stderr == b""


def test_scoring_needs_no_heavy_library_or_network():
    run_python("""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
events = []
sys.addaudithook(lambda event, _: events.append(event))
from funny_runtime import Scorer
Scorer().score("a <b/>", "c")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not [event for event in events if event.startswith("socket.")]
assert not {"torch", "transformers", "tokenizers", "pandas", "polars", "spacy"} & set(sys.modules)
""")


def test_import_preserves_telemetry_variable():
    code = "import os, funny_runtime; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert run_python(code, env={"ORT_DISABLE_TELEMETRY": "0"}).stdout.strip() == b"0"


@linux_only
def test_memory_is_bounded_over_varied_calls():
    code = """
import os, random, sys
from funny_runtime import Scorer
from funny_runtime.benchmark import get_peak_memory_mb
from funny_runtime.tokenization.cache import DEFAULT_MAX_SIZE
scorer, rng = Scorer(sys.argv[1]), random.Random(0)
def measure_peak_memory(call_count):
    for _ in range(call_count):
        word = f"{rng.random():.6f}"
        scorer.score(f"{word} <a/>" + " b" * rng.randrange(40), word)
    return get_peak_memory_mb()
# The word cache is bounded, so memory must not grow after it has been full once.
words = (" ".join(f"{rng.random():.6f}" for _ in range(4)) for _ in range(DEFAULT_MAX_SIZE // 2))
sum(scorer.stream((f"{four} <a/>", "b") for four in words))
call_count = 1_000_000 if os.environ.get("CI") else 20_000
print(measure_peak_memory(2_000), measure_peak_memory(call_count))
"""
    early, late = map(
        float, run_python(code, ROOT / "tests/stored_models/1/transformer").stdout.split()
    )
    assert late - early < 2


@linux_only
def test_thread_count_follows_cpu_affinity():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    code += "from funny_runtime import Scorer; print(Scorer().threads)"
    assert run_python(code).stdout.strip() == b"1"


def test_non_daemon_thread_can_score_after_main_thread_ends():
    result = run_python("""
import threading
from funny_runtime import Scorer
scorer = Scorer(threads=2)
def serve():
    threading.main_thread().join()
    print(len(scorer.score_many([("a <b/>", "c")] * 8)))
threading.Thread(target=serve).start()
""")
    assert (result.stdout.strip(), result.stderr) == (b"8", b"")


# With `pooled`, a small model gets an intra-op thread pool, like a large one.
OPEN_SCORER = """
import os, sys, threading, time
from funny_runtime import Scorer
from funny_runtime.inference import session
if sys.argv[1] == "pooled":
    session.POOLED_GRAPH_BYTES = 0
scorer = Scorer("fast", threads=2)
pairs = [("a <b/>" + " c" * (n % 9), "d") for n in range(1500)]
"""
both_session_types = pytest.mark.parametrize("session_type", ["plain", "pooled"])


@both_session_types
@pytest.mark.parametrize("call", ["scorer.score_many(pairs)", "scorer.score(*pairs[0])"])
def test_interpreter_exits_cleanly_while_daemon_threads_score(session_type, call):
    code = f"""
def serve():
    while True:
        {call}
for _ in range(2):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
"""
    assert run_python(OPEN_SCORER + code, session_type).stderr == b""


def test_exit_handler_can_join_scoring_thread():
    first = "import atexit; atexit.register(lambda: (thread.start(), thread.join()))"
    code = "thread = threading.Thread(target=lambda: print(len(scorer.score_many(pairs))))"
    assert run_python(first + OPEN_SCORER + code, "plain").stdout.strip() == b"1500"


@linux_only
@both_session_types
def test_forked_child_finishes_stream(session_type):
    code = """
import signal
expected = Scorer("fast", threads=1).score_many(pairs)
scores = scorer.stream(pairs)
first = next(scores)
child = os.fork()
signal.alarm(60)
assert abs([first, *scores] - expected).max() < 1e-5
assert abs(scorer.score(*pairs[0]) - expected[0]) < 1e-5
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
    run_python(OPEN_SCORER + code, session_type)


@linux_only
def test_intra_op_pool_exists_only_for_large_model_and_idles_between_calls():
    code = """
scorer.score_many(pairs), scorer.score(*pairs[0])
time.sleep(0.05)
start = time.process_time()
time.sleep(0.3)
assert time.process_time() - start < 0.02
print(len(os.listdir("/proc/self/task")))
"""
    plain, pooled = (
        int(run_python(OPEN_SCORER + code, session_type).stdout)
        for session_type in ("plain", "pooled")
    )
    assert pooled == plain + 1


def test_session_options_disable_spinning():
    options = create_session_options(threads=2)
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_help_lists_public_names():
    page = run_python("import funny_runtime; help(funny_runtime)").stdout.decode()
    for name in ("Scorer", "Rating", "Comparison", "Suggestion", "InputError"):
        assert f"class {name}(" in page


@pytest.mark.parametrize(("setting", "call_count"), [("1", 1), ("0", 0)])
def test_telemetry_events_are_disabled_by_default(monkeypatch, setting, call_count):
    recorded_calls = []
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", setting)
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: recorded_calls.append(True))
    Scorer("fast")
    assert len(recorded_calls) == call_count
