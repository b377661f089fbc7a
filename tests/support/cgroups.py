"""Control groups laid out in a folder, as the kernel shows them."""

from maybeset.storage import system


def enter(monkeypatch, folder, membership, files, mounted_from="/"):
    """`membership` is the text of /proc/self/cgroup. `files` are under cpu/, memory/ and v2/."""
    top = folder / "control groups"
    at = str(top).replace(" ", r"\040")
    mounts = f"""\
22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
31 22 0:27 {mounted_from} {at}/cpuset rw - cgroup cgroup rw,cpuset
32 22 0:28 {mounted_from} {at}/cpu rw,nosuid shared:9 master:2 - cgroup cgroup rw,cpu,cpuacct
33 22 0:29 {mounted_from} {at}/memory rw - cgroup cgroup rw,memory
34 22 0:30 {mounted_from} {at}/v2 rw - cgroup2 cgroup2 rw,nsdelegate"""
    for name, value in {"self/cgroup": membership, "self/mountinfo": mounts, **files}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{value}\n")
    monkeypatch.setattr(system, "LINUX_FORMS", True)
    monkeypatch.setattr(system, "_PROCESS", str(top / "self"))
