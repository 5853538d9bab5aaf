# shellcheck shell=bash
# guests: arm64-6.12+memory=2048
# timeout: 1500
# packages: default-jre-headless
# Java frames from Debian's own JVM on arm64: `make test-vm-slow`.

# shows AMONG CHAIN: 95% of the samples that match the first pattern match the second too.
shows() {
    local all good
    read -r good all < <(awk -v among="$1" -v chain="$2" '
        $0 ~ among { all += $NF; if ($0 ~ chain) good += $NF }
        END { print good + 0, all + 0 }' out.folded)
    note "$good of $all samples match $2"
    grep -E "$1" out.folded | grep -vE "$2" | awk '{ print $NF, $0 }' | sort -rn | head -n 5
    holds "$all >= 30 && $good >= 0.95 * $all"
}

test_a_real_jvm_shows_its_frames() {
    local java=(/usr/lib/jvm/java-*-openjdk-*/bin/java) main=';JavaMain;.*;call_stub;Scenes.main '
    ktally record -F 999 --no-inline -o out.folded -- "${java[0]}" -XX:+UseG1GC -Xmx200m \
        -cp "$WORKLOADS/scenes.jar" Scenes chain,calls,copy,garbage,deoptimise 0.5
    shows '^java;.*(Scenes|truncated)' "$main"
    shows 'Shop.*;Scenes.spin ' "$main.*;Scenes.chain [^;]*;Scenes.Shop.<init> [^;]*;Scenes.Shop.serve [^;]*;Scenes.Shop.wrap [^;]*;Scenes.spin .Scenes.java:17."
    shows '[.]sides ' "$main.*;Scenes.calls [^;]*;Scenes.[A-Za-z]*[.]sides "
    shows 'arraycopy' "$main.*;Scenes.repeat "
    shows 'Scenes.betray .*;Scenes.spin ' "$main.*;Scenes.deoptimise [^;]*;Scenes.trust .*;Scenes.betray "
}
