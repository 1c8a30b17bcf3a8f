"""Each way to install perfguard gives one that works with the source gone."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, started, wait_for
from processes import children_of
from shapes import BOTH_STALLS, Subject, idle_and_stall, shape


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def check_installation(prefix, work):
    command = prefix / "bin" / "perfguard"
    server = Subject(work, shape("single_loop.c"), perfguard=command).learn()
    with server.guarded() as client:
        idle_and_stall(client)
        maps = Path(f"/proc/{children_of(server.process.pid)[0]}/maps").read_text()
    assert f"{prefix}/lib/perfguard/libperfguard-agent.so" in maps
    assert server.stalls() == BOTH_STALLS

    copy, store = work / "injected", work / "injected.db"
    run(command, "inject", "-p", server.profile, "-o", copy, server.command[0])
    with started(copy, server.port, env=os.environ | {"PERFGUARD_STORE": str(store)}), server.client() as client:
        client.ask("nap", 300)
        wait_for(lambda: "take_nap" in run(command, "report", store).stdout, "the injected copy's incident")

    counts = json.loads(run(command, "stat", "--simulate", "--format=json", "--", "true").stderr)
    assert counts["events"]["instructions"]["count"] > 0
    assert list(prefix.glob("share/man/man1/perfguard-learn.1*"))
    assert (prefix / "share/doc/perfguard/docs/usage.md").exists()
    assert (prefix / "share/bash-completion/completions/perfguard").exists()
    assert list(prefix.glob("share/zsh/*/_perfguard"))


def test_meson_install_works_under_any_prefix(work):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", work / "staged")
    (folder,) = (work / "staged").glob("**/lib/perfguard")
    check_installation(folder.parents[1].rename(work / "a prefix"), work)


@pytest.mark.needs("git-checkout", "dpkg")
def test_the_package_of_a_clone_passes_lintian_and_works_with_the_clone_deleted(work):
    clone = work / "clone"
    run("git", "-c", "safe.directory=*", "clone", "--depth=1", ROOT.as_uri(), clone)
    run(clone / "scripts" / "package")
    package = Path(shutil.move(*clone.glob("build/package/perfguard_*.deb"), work))
    shutil.rmtree(clone)

    run("lintian", "--fail-on", "error,warning", package)
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libmicrohttpd12" in depends and "libpfm4" in depends and "libsqlite3-0" in depends
    run("dpkg-deb", "--extract", package, work / "root")
    unit = work / "root/usr/lib/systemd/system/perfguard@.service"
    assert "ExecStart=/usr/lib/perfguard/attach-service" in unit.read_text()
    check_installation(work / "root" / "usr", work)
