#!/bin/sh
# The `podwright` that npm installs. Its first run compiles the executable, and every run then becomes it.
# It is a shell script because Node 20 cannot exec: it would stay, between the caller and the agent.

self=$(readlink -f "$0")
root=${self%/scripts/*}

# npm replaces the whole folder on an upgrade, so what is in it is never stale.
compiled=$root/.compiled/podwright
[ -x "$compiled" ] && exec "$compiled" "$@"

if [ ! -w "$root" ]; then
  compiled=
  cache=${XDG_CACHE_HOME:-$HOME/.cache}
  # Under sudo, HOME may be someone else's, and so would be the program.
  if [ -O "$cache" ] || { [ -O "${cache%/*}" ] && mkdir "$cache" 2>/dev/null; }; then
    installation=$(stat -c %i-%Z "$self" 2>/dev/null || stat -f %i-%c "$self")
    cache=$cache/podwright$root
    compiled=$cache/podwright-$installation
    [ -x "$compiled" ] && [ -O "$compiled" ] && exec "$compiled" "$@"
    for old in "$cache"/podwright-*; do [ "$old" = "$compiled" ] || rm -f "$old" 2>/dev/null; done
  fi
fi

for bun in "$root"/node_modules/@oven/bun-*/bin/bun "$root"/../@oven/bun-*/bin/bun \
  "$root"/node_modules/bun/bin/bun.exe "$root"/../bun/bin/bun.exe ""; do
  "$bun" --version >/dev/null 2>&1 </dev/null && break
done
if [ -z "$bun" ]; then
  echo "error: podwright's runtime is missing. Install it again without --omit=optional, on x86-64 or arm64." >&2
  exit 1
fi

# A checkout, as after `npm link`, changes under its executable.
if [ -n "$compiled" ] && [ ! -e "$root/.git" ] && mkdir -p "${compiled%/*}" 2>/dev/null; then
  (
    # Cut short, the build would leave its scratch folder behind.
    trap '' INT HUP TERM
    cd "$root" && umask 022 && "$bun" scripts/build.ts --bytecode --outfile "$compiled" &&
      { "$compiled" --version || rm -f "$compiled"; }
  ) >/dev/null 2>&1 </dev/null
  [ -x "$compiled" ] && exec "$compiled" "$@"
fi

# With nowhere to put an executable, the source runs: it starts more slowly, and takes more memory.
exec "$bun" --no-env-file --no-install --config=/dev/null "$root/cli/main.ts" "$@"
