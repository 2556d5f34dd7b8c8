"""Makes a mount namespace in which the user's checkout cannot be changed: `python -IS mounter.py`.

It reads its orders as one line of JSON, answers with the kinds of namespace that it entered, and ends with
its input. Nothing is mounted outside the namespace, and that goes with its last user.
"""

import ctypes
import json
import os
import re
import sys
import tempfile

NEW_MOUNTS, NEW_USERS = 0x00020000, 0x10000000
BIND, RECURSIVE, SLAVE = 0x1000, 0x4000, 0x80000

libc = ctypes.CDLL(None, use_errno=True)


def check(status: int, what: str) -> None:
    if status:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    words = [os.fsencode(word) for word in (source, target, kind)]
    check(libc.mount(*words, ctypes.c_ulong(flags), options.encode()), f"mounting {kind or 'a folder'}")


def enter() -> list[str]:
    """Root needs no user namespace, and in one its tests could not become other users."""
    user, group = os.getuid(), os.getgid()
    if libc.unshare(NEW_MOUNTS) == 0:
        return ["mnt"]
    check(libc.unshare(NEW_MOUNTS | NEW_USERS), "making a user namespace")
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return ["user", "mnt"]


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        points = {line.split(" ")[4] for line in table}
    return sorted(re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), point) for point in points)


def overlay(lower: str, target: str, stores: list[str], choices: list[str]) -> None:
    """Folders go by descriptor, since a comma or a colon in a name would be read as an option."""
    if not os.path.isdir(lower):
        return mount(lower, target, flags=BIND)
    refusal = None
    for store in stores:
        for options in choices:
            own = tempfile.mkdtemp(dir=store)
            for name in ("upper", "work"):
                os.mkdir(f"{own}/{name}")
            os.chmod(f"{own}/upper", os.stat(lower).st_mode)
            folders = {"lower": lower, "upper": f"{own}/upper", "work": f"{own}/work"}
            named = [
                f"{role}dir=/proc/self/fd/{os.open(path, os.O_RDONLY)}" for role, path in folders.items()
            ]
            try:
                return mount("overlay", target, "overlay", options=",".join(named) + options)
            except OSError as error:
                refusal = error
    raise refusal or OSError("there is no place for an overlay's files")


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    kinds = enter()
    mount("", "/", flags=RECURSIVE | SLAVE)
    view, checkout, tree, points = orders["view"], orders["checkout"], orders["tree"], mount_points()
    mount("tmpfs", view, "tmpfs")
    # Not every file system can hold an overlay's changes, and memory can.
    stores = [orders["store"], view]
    # `volatile` spares the whole disk a sync at the end. Only root may rename and chmod without a copy.
    choices = [",volatile" + (",userxattr" if "user" in kinds else ",redirect_dir=on,metacopy=on"), ""]

    def inner(folder: str) -> list[str]:
        return [point for point in points if point.startswith(f"{folder}/")]

    def optional(lower: str, target: str) -> bool:
        try:
            if not inner(lower):
                overlay(lower, target, stores[:1], choices)
        except OSError:
            return False
        return not inner(lower)

    os.mkdir(f"{view}/checkout")
    for folder in (checkout, *inner(checkout)):
        overlay(folder, f"{view}/checkout{folder[len(checkout) :]}", stores, choices)
    for name, folder in orders["beside"].items():
        os.mkdir(f"{view}/{name}")
        if not optional(folder, f"{view}/{name}"):
            os.rmdir(f"{view}/{name}")
            os.symlink(folder, f"{view}/{name}")
    for folder in orders["outside"]:
        optional(folder, folder)
    for path, source in orders["mounted"].items():
        if os.path.realpath(f"{tree}/{path}") == f"{tree}/{path}" and os.path.isdir(f"{tree}/{path}"):
            mount(source, f"{tree}/{path}", flags=BIND | RECURSIVE)
    mount(tree, checkout, flags=BIND | RECURSIVE)
    print(json.dumps({"kinds": kinds}), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        print(json.dumps({"refused": error.strerror or str(error)}), flush=True)
