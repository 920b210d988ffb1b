"""Compile the runtime and the kernels with g++, and cache the libraries by content."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NATIVE = Path(__file__).with_name("native")

_COMMON_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-Wl,-Bsymbolic", "-Wl,--no-undefined")
_KERNEL_FLAGS = (
    "-O1",
    # Line numbers for faults, in a format whose file names every addr2line reads correctly.
    "-gdwarf-4",
    "-g1",
    "-w",
    "-fsigned-char",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fno-math-errno",
    # Variants of one file share their symbols' names, and must not share the symbols.
    "-fno-gnu-unique",
    "-fno-extern-tls-init",
    # A loop turned into a call of memset would escape the checker.
    "-fno-tree-loop-distribute-patterns",
    "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
    # Leaves out the sanitizers' libraries, which hooks.cpp replaces.
    "-nodefaultlibs",
)
_CARD_FLAGS = ("-DEMULATOR_CARD_ARITHMETIC", "-ffp-contract=fast", "-fexpensive-optimizations")


def has_card_arithmetic() -> bool:
    """Tell whether new kernels fuse products, and approximate `__expf` and `__logf`."""
    return os.environ.get("LATTICEMRF_EMULATOR_ARITHMETIC") == "card"


class CompileError(RuntimeError):
    """The compiler refused the source. The message holds its log."""


@functools.cache
def unavailable() -> str | None:
    """Return why the emulator cannot run here, or None if it can."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return "the CUDA emulator needs 64-bit Linux"
    if shutil.which("g++") is None:
        return "the CUDA emulator needs g++"
    return None


@functools.cache
def runtime_library(portable_fibers: bool) -> Path:
    """Return the library that schedules and checks a kernel's threads."""
    flags = ["-O2", "-fno-semantic-interposition"]
    if portable_fibers:
        flags.append("-DEMULATOR_PORTABLE_FIBERS")
    # As one translation unit it builds faster, and the checker is inlined into the hooks.
    source = "".join(f'#include "{path.name}"\n' for path in sorted(NATIVE.glob("*.cpp")))
    return _build("the emulator's runtime", source, flags, [])


def kernel_library(source: str, name: str, options: tuple[str, ...], runtime: Path) -> Path:
    """Return a library that exports the kernel `name` of `source`, as entry.h describes."""
    macros = [option for option in options if option.startswith(("-D", "-U"))]
    if has_card_arithmetic():
        macros += [*_CARD_FLAGS, *(["-mfma"] if os.uname().machine == "x86_64" else [])]
    text = (
        f'#include "cuda.h"\n#line 1 "source.cu"\n{source}\n'
        f'#define EMULATOR_KERNEL {name}\n#include "entry.h"\n'
    )
    return _build(name, text, [*_KERNEL_FLAGS, *macros], [str(runtime), "-lm", "-lc", "-lgcc"])


def source_lines(library: Path, offset: int) -> list[str]:
    """Return the `file:line` of the code at `offset`, then of each call that it is inlined into."""
    if not offset or shutil.which("addr2line") is None:
        return []
    command = ["addr2line", "--inlines", "--basenames", "-e", str(library), hex(offset)]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return [line.split()[0] for line in lines.splitlines() if "?" not in line]


def cache_directory() -> Path:
    """Return the current user's directory of built libraries."""
    directory = Path(tempfile.gettempdir()) / f"latticemrf-emulator-{os.getuid()}"
    directory.mkdir(mode=0o700, exist_ok=True)
    # What lies here gets executed, and anybody can create a name in the temporary directory.
    if directory.lstat().st_uid != os.getuid():
        raise PermissionError(f"{directory} belongs to another user")
    return directory


@functools.cache
def _toolchain() -> bytes:
    """Return a digest of the compiler's version and of everything in `native/`."""
    if reason := unavailable():
        raise RuntimeError(reason)
    digest = hashlib.sha256(subprocess.check_output(["g++", "--version"]))
    digest.update(os.uname().machine.encode())
    for path in sorted(NATIVE.iterdir()):
        digest.update(path.read_bytes())
    return digest.digest()


def _build(title: str, source: str, flags: list[str], libraries: list[str]) -> Path:
    arguments = [*_COMMON_FLAGS, *flags, "-x", "c++", "-", "-x", "none", *libraries]
    key = hashlib.sha256(_toolchain() + repr((source, arguments)).encode()).hexdigest()
    library = cache_directory() / f"{key[:32]}.so"
    if library.exists():
        return library
    # Other processes may be building the same library, and must never load half of one.
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        output = Path(scratch) / library.name
        command = ["g++", "-iquote", str(NATIVE), *arguments, "-o", str(output)]
        result = subprocess.run(
            command, input=source, capture_output=True, encoding="utf-8", check=False
        )
        if result.returncode:
            raise CompileError(f"g++ could not compile {title}:\n{result.stderr}")
        output.replace(library)
    return library
