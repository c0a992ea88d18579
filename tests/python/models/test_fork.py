"""A fork in the middle of another thread's first call."""

from python_support import run_python, write_many


def test_a_child_can_load_though_another_thread_was_importing_the_framework(tmp_path):
    script = """
        import os, signal, sys, threading, time, warnings, headrace
        warnings.simplefilter("ignore", DeprecationWarning)
        inside = threading.Event()

        def pause(event, arguments):
            if event == "import" and arguments[0] == "numpy" and not inside.is_set():
                inside.set()
                time.sleep(0.2)

        sys.addaudithook(pause)
        thread = threading.Thread(target=headrace.load, args=(sys.argv[1], "cpu", "numpy"))
        thread.start()
        assert inside.wait(30)
        if os.fork() == 0:
            signal.alarm(10)
            os._exit(len(headrace.load(sys.argv[1], "cpu", "numpy")))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        thread.join()
    """
    assert run_python(script, write_many(tmp_path / "model.safetensors", 3, 8)).split() == ["3"]
