<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="7" failures="3" errors="0" uuid="ef9fe654-fe41-4764-b0cb-dae91d7b87d6" timestamp="2026-12-25T10:30:33.027+00:00" time="2.067">
    <testsuite name="my-net" tests="1" disabled="0" errors="0" failures="0">
        <testcase name="tests::unit" classname="my-net" timestamp="2026-12-25T10:30:33.027+00:00" time="0.018">
        </testcase>
    </testsuite>
    <testsuite name="my-net::t" tests="4" disabled="0" errors="0" failures="2">
        <testcase name="a_ok" classname="my-net::t" timestamp="2026-12-25T10:30:33.027+00:00" time="0.022">
        </testcase>
        <testcase name="g_flaky" classname="my-net::t" timestamp="2026-12-25T10:30:33.065+00:00" time="0.017">
            <flakyFailure timestamp="2026-12-25T10:30:33.049+00:00" time="0.015" message="thread &apos;g_flaky&apos; (631) panicked at tests/t.rs:9:84" type="test failure with exit code 101">thread &apos;g_flaky&apos; (631) panicked at tests/t.rs:9:84:
first try
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test g_flaky ... FAILED

failures:

failures:
    g_flaky

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 7 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;g_flaky&apos; (631) panicked at tests/t.rs:9:84:
first try
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
        <testcase name="b_eq" classname="my-net::t" timestamp="2026-12-25T10:30:33.046+00:00" time="0.016">
            <failure message="thread &apos;b_eq&apos; (630) panicked at tests/t.rs:3:5" type="test failure with exit code 101">thread &apos;b_eq&apos; (630) panicked at tests/t.rs:3:5:
assertion `left == right` failed: oops
  left: 1.5
 right: 2.0
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2026-12-25T10:30:33.065+00:00" time="0.049" message="thread &apos;b_eq&apos; (637) panicked at tests/t.rs:3:5" type="test failure with exit code 101">thread &apos;b_eq&apos; (637) panicked at tests/t.rs:3:5:
assertion `left == right` failed: oops
  left: 1.5
 right: 2.0
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test b_eq ... FAILED

failures:

failures:
    b_eq

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 7 filtered out; finished in 0.01s

</system-out>
                <system-err>
thread &apos;b_eq&apos; (637) panicked at tests/t.rs:3:5:
assertion `left == right` failed: oops
  left: 1.5
 right: 2.0
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test b_eq ... FAILED

failures:

failures:
    b_eq

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 7 filtered out; finished in 0.00s

</system-out>
            <system-err>
thread &apos;b_eq&apos; (630) panicked at tests/t.rs:3:5:
assertion `left == right` failed: oops
  left: 1.5
 right: 2.0
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="h_hang" classname="my-net::t" timestamp="2026-12-25T10:30:33.083+00:00" time="1.009">
            <failure type="test timeout"/>
            <rerunFailure timestamp="2026-12-25T10:30:34.092+00:00" time="1.002" type="test timeout">
                <system-out>
running 1 test
</system-out>
                <system-err></system-err>
            </rerunFailure>
            <system-out>
running 1 test
</system-out>
            <system-err></system-err>
        </testcase>
    </testsuite>
    <testsuite name="my-net::u" tests="2" disabled="0" errors="0" failures="1">
        <testcase name="a_ok" classname="my-net::u" timestamp="2026-12-25T10:30:33.115+00:00" time="0.030">
        </testcase>
        <testcase name="b_abort" classname="my-net::u" timestamp="2026-12-25T10:30:33.146+00:00" time="0.009">
            <failure message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)</failure>
            <rerunFailure timestamp="2026-12-25T10:30:33.157+00:00" time="0.007" message="process aborted with signal 6 (SIGABRT)" type="test abort">process aborted with signal 6 (SIGABRT)
                <system-out>
running 1 test
</system-out>
                <system-err></system-err>
            </rerunFailure>
            <system-out>
running 1 test
</system-out>
            <system-err></system-err>
        </testcase>
    </testsuite>
</testsuites>
