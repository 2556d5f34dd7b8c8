<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="0" tests="3" time="0.445" timestamp="2026-12-29T01:48:26.366482+00:00"><testcase classname="test_h" name="test_a" time="0.000" /><testcase classname="test_h.TestK" name="test_hang[1]" time="0.309"><failure message="Failed: Timeout (&gt;0.3s) from pytest-timeout.">self = &lt;test_h.TestK object at 0x7f5e2ed92b90&gt;, n = 1

    @pytest.mark.parametrize("n", [1])
    def test_hang(self, n):
        threading.Thread(target=time.sleep, args=(5,), daemon=True).start()
        print("hi")
&gt;       wait()

test_h.py:10: 
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ 

    def wait():
&gt;       time.sleep(30)
E       Failed: Timeout (&gt;0.3s) from pytest-timeout.

test_h.py:3: Failed</failure></testcase><testcase classname="test_h" name="test_z" time="0.000" /></testsuite></testsuites>