#!/usr/bin/env bats
# The explorer's page is tested in a real browser: Chromium, or as KT_BROWSER says.

load ../cli/common

@test "the explorer's page works in a browser" {
    PYTHONPATH=$ROOT/tests/browser:$ROOT/tests/fleet python_tests test_explorer.Page
}
