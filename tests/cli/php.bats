#!/usr/bin/env bats
# PHP frames. A dot in a pattern stands for the backslash after a namespace.

load common
load symbols
load runtimes

SCENES=$ROOT/tests/inputs/php/scenes.php
JIT=(-d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=16M)

# under FUNCTION CHAIN: 95% of the samples that spin below that function show exactly this chain.
under() {
    share_of "$2$(at App.spin)($(at App.cpu_seconds))?$C " "App.$1 [(].*;App.spin " 0.95
}

shows_chain() {
    under chain "^[^;]*;[^;[]*$C$(at '[{]main[}]' main)$(at App.chain chain)$(
        at App.Shop::__construct __construct)$(at App.Shop::serve serve)$(at App.Shop::count count)"
}

shows_every_scene() {
    local headers
    read -ra headers < <("$2" --includes)
    checks_layout "$ROOT/tests/inputs/php/layout.c" "$1" "${headers[@]}"
    profile --no-inline -- "$1" "$SCENES" chain,callback,generators,fibers,reuse,closures,deep 0.1
    shows_chain
    share_of "$(at App.spin spin)" 'App.chain .*App.spin ' 0.8
    under callback "$(at App.callback callback);usort$C;zend_call_function$(at App.compare compare)"
    under generators "$(at App.generators generators)$C;zend_generator_resume$(at App.produce produce)"
    under fibers "$(at App.fibers fibers);Fiber::resume$C$(at App.in_fiber in_fiber)"
    under deep "$(at App.deep)$(times_over 31 "$(at App.descend)")"

    pairs_agree made_ App.caller_
    pairs_agree '/closure_' App.callee_

    "$1" "${JIT[@]}" -r 'exit(!opcache_get_status()["jit"]["on"]);'
    profile --no-inline -- "$1" "${JIT[@]}" "$SCENES" chain,callback 0.2
    shows_chain
    under callback "$(at App.callback callback);usort$C;zend_call_function$(at App.compare compare)"
}

@test "the system's PHP: the layout is its headers', and every scene shows its exact chain, under the JIT too" {
    shows_every_scene /usr/bin/php /usr/bin/php-config
}

@test "PHP 8.5: the same" {
    needs_conda php 8.5
    shows_every_scene "$CONDA/bin/php" "$CONDA/bin/php-config"
}

@test "a PHP is joined while it hangs" {
    joins '--off-cpu --value off-cpu -d 200ms' /usr/bin/php "$SCENES" hangs
    share_of "^php$C$(at '[{]main[}]' main)$(at App.hangs hangs);sleep;" . 0.99
}

# start_fpm SETTING...
start_fpm() {
    printf '%s\n' '[global]' "error_log = $PWD/log" '[pool]' "listen = $PWD/socket" 'pm = static' "$@" >fpm.conf
    make_cgroup
    background in_cgroup "$CGROUP_DIR" /usr/sbin/php-fpm[0-9]* --nodaemonize --allow-to-run-as-root -y fpm.conf
    eventually test -S socket
}

@test "php-fpm's workers show each request's chain" {
    start_fpm 'pm.max_children = 2' 'pm.max_requests = 1'
    profile -G "$CGROUP" -- env SCRIPT_FILENAME="$SCENES" REQUEST_METHOD=GET QUERY_STRING=scene=chain \
        sh -c 'for request in 1 2 3; do cgi-fcgi -bind -connect socket; done'
    shows_chain
    share_of 'App.chain ' . 0.5
}

@test "a worker's next request puts other functions in the same memory, and they get their own names" {
    start_fpm 'pm.max_children = 1' 'php_admin_value[opcache.enable] = 0'
    for number in {10..19}; do
        # shellcheck disable=SC2016 # PHP expands them
        printf '<?php function made_%s() { for ($i = 0; $i < 5e6; $i++); }
            $_SERVER["REQUEST_TIME"]; made_%s(); usleep(%s);' \
            "$number" "$number" $((number == 10 ? 300000 : 0)) >"$number.php"
    done
    # shellcheck disable=SC2016 # the inner shell expands it
    profile -G "$CGROUP" -- env REQUEST_METHOD=GET sh -c \
        'for number in $(seq 10 19); do SCRIPT_FILENAME=$PWD/$number.php cgi-fcgi -bind -connect socket; done'
    grep -o '/..\.php:2);made_..' out.folded | sort -u >made
    holds "$(wc -l <made) >= 5"
    run ! grep -v '/\(..\).*made_\1' made
}
