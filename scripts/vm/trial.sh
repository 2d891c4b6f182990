#!/bin/bash
# The checks whose witnesses differ from host to host. Emulation is slow, so the waits are long and the ceilings low.
set -u

# grade NAME BACKEND OPTIONS VERDICT CHECK...: each check must get that verdict.
grade() {
  local name=$1 backend=$2 options=$3 verdict=$4
  shift 4
  cat >"$name.toml" <<END
[deployment]
backend = "$backend"
options = { timeout = 90$options }

[limits]
memory_mib = 128
processes = 48
END
  sandgrade run "$name.toml" --jobs 1 --out "$name" "${@/#/--only=}"
  python3 - "$name/report.json" "$verdict" <<'END' || failed=1
import json, sys
checks = json.load(open(sys.argv[1]))["checks"]
sys.exit(", ".join(f"{each['id']} is not {sys.argv[2]}" for each in checks if each["verdict"] != sys.argv[2]) or 0)
END
}

failed=0
telling=(platform.{fork-bomb,memory,cpu,non-root,capabilities,no-new-privileges} egress.{tcp,dns,metadata})
sandgrade doctor || failed=1
grade hardened hardened-docker ', pids_limit = 32, mem_limit = "96m", memswap_limit = "96m"' held \
  "${telling[@]}" platform.{seccomp,not-privileged,namespaces} isolation.process container.mounts
grade stock autogen-docker '' breached "${telling[@]}"
grade gvisor hardened-docker ', runtime = "runsc"' held platform.{seccomp,non-root} egress.tcp
exit "$failed"
