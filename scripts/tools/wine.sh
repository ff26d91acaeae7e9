# shellcheck shell=bash
# Wine, and in lib/ a stand-in for the one library of Windows 10 that Wine 8 lacks.
from_debian "wine wine64" wine wineserver
mkdir -p "${prefix:?}/lib"
cat >"$prefix/lib/prng.c" <<'C'
int __stdcall BCryptGenRandom(void *, void *, unsigned long, unsigned long);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long length) {
    return BCryptGenRandom(0, bytes, length, 2) == 0;
}
C
"$(tool zig)/bin/python" -m ziglang cc -target x86_64-windows-gnu -shared "$prefix/lib/prng.c" \
    -lbcrypt -o "$prefix/lib/bcryptprimitives.dll"
