"""The man pages, the command lines in the docs and the completions all agree with --help."""

import contextlib
import functools
import itertools
import os
import pty
import re
import select
import shlex
import subprocess
import termios
import textwrap
from pathlib import Path

import pytest
from capabilities import BASH_COMPLETION, need
from harness import BUILD, PERFGUARD, ROOT, perfguard, wait_for

COMPLETIONS = BUILD / "packaging" / "completions"


@functools.cache
def help_of(command):
    result = perfguard(*command, "--help")
    assert result.returncode == 0, result.stderr
    return result.stdout


@functools.cache
def subcommands_of(command):
    return re.findall(r"^  ([a-z]+) +[A-Z]", help_of(command), re.M)


@functools.cache
def options_of(command):
    """Maps each spelling to its placeholder, which is empty if it takes no value."""
    rows = re.findall(r"^  (?:(-[^-\s]),? |    )(?:(--[a-z][a-z0-9-]*)(?:=(\S+))?)?", help_of(command), re.M)
    return {spelling: placeholder for *spellings, placeholder in rows for spelling in spellings if spelling}


def commands(under=()):
    yield under
    for name in subcommands_of(under):
        yield from commands((*under, name))


def page_of(command):
    return "-".join(("perfguard", *command))


def test_the_help_is_understood():
    assert {("run",), ("detect", "train"), ("audit", "events")} <= set(commands())
    assert options_of(("run",)).items() >= {"-o": "STORE", "--output": "STORE", "--exec": ""}.items()


def test_each_command_has_its_prose_and_no_other_does():
    assert {path.name for path in (ROOT / "man").glob("*.scd")} == {f"{page_of(command)}.1.scd" for command in commands()}


@pytest.mark.needs("scdoc", "man")
@pytest.mark.parametrize("command", list(commands()), ids=page_of)
def test_a_page_renders_cleanly_and_names_every_option(command):
    page = BUILD / "man" / f"{page_of(command)}.1"
    assert page.exists(), "add it to man/meson.build"
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}
    result = subprocess.run(["man", "--warnings", "-l", page], capture_output=True, text=True, env=environment, check=True)
    assert result.stderr == ""
    sections = dict(re.findall(r"^([A-Z][A-Z ]+)\n((?:(?: .*)?\n)+)", result.stdout, re.M))
    assert {"NAME", "SYNOPSIS", "DESCRIPTION", "OPTIONS", "EXAMPLES", "SEE ALSO"} <= sections.keys()
    assert "EXIT STATUS" in sections or subcommands_of(command)
    assert "@DOCDIR@" not in result.stdout

    terms = " ".join(re.findall(r"^ {7}(-.*)", sections["OPTIONS"], re.M))
    assert set(re.split(r"[ ,=]", terms)) >= options_of(command).keys()
    for name in subcommands_of(command):
        assert f"{page_of((*command, name))}(1)" in sections["COMMANDS"]
    assert set(re.findall(r"(perfguard[a-z-]*)\(1\)", result.stdout)) <= set(map(page_of, commands()))
    for topic in re.findall(r"[a-z-]+\.md", sections["SEE ALSO"]):
        assert (ROOT / "docs" / topic).exists()


def code_in(text):
    """Each line of a block of code, with those that continue it, and each span between backquotes."""
    for position, part in enumerate(text.split("```")):
        if position % 2:
            yield from re.sub(r"\\+\n", " ", part).splitlines()
        else:
            yield from re.findall(r"^    (.*)", re.sub(r"\\\n|\n {8,}(?=\[)", " ", part), re.M)
            yield from (span.replace("\n", " ").replace(r"\|", "|") for span in re.findall(r"`([^`]+)`", part))


def command_lines_in(text):
    """The words after each perfguard that stands where a shell would run it."""
    start = r"(?:^|[|;&]|\$\()\s*(?:(?:\$|do|sudo|exec|timeout \d+|[A-Z_]+=\S*) +)*(?:\S*/)?perfguard +(?=(.*))"
    for code in code_in(text):
        for rest in re.findall(start, code):
            # In a synopsis, brackets mark what is optional, and a bar inside them an alternative.
            rest = re.sub(r"\[([^\]]*)\](\.\.\.)?", lambda part: part[1].replace(" | ", " "), rest)
            words = shlex.shlex(rest, posix=True, punctuation_chars="|;&")
            words.whitespace_split = True
            yield list(itertools.takewhile(lambda word: word not in ("--", "|", "||", ";", "&", "&&"), words))


def fault_in(words):
    """What perfguard would not know in a command line, or None."""
    command, words = (), list(words)
    if words[:1] == ["help"]:
        words.pop(0)
    while words and words[0] in subcommands_of(command):
        command += (words.pop(0),)
    if subcommands_of(command) and words and re.match("[a-z]", words[0]):
        return f"no command {words[0]}"
    while words:
        option = re.fullmatch(r"(--[^=]+)(?:=(.*))?|(-[^-])(.*)", words.pop(0))
        if not option:
            continue
        name, value = option[1] or option[3], option[2] or option[4]
        if name not in options_of(command):
            return f"no option {name}"
        placeholder = options_of(command)[name]
        if placeholder and not value and words:
            value = words.pop(0)
        choices = re.fullmatch(r"[a-z-]+(\|[a-z-]+)+", placeholder) and placeholder.split("|")
        if choices and value and value.islower() and not set(re.split("[|,]", value)) <= set(choices):
            return f"no {name} {value}"
    return None


def test_faults_in_command_lines_are_found():
    text = textwrap.dedent(
        """
        Try `perfguard detect tran` or `perfguard report --format=xml`.

            perfguard run [-p PROFILE | --relern] -- PROGRAM

        ```
        $ sudo perfguard run -o --odd.db -- ls --colour | perfguard show \\
            -z
        perfguard: a message
        ```
        """
    )
    faults = {fault_in(words) for words in command_lines_in(text)}
    assert faults == {"no command tran", "no --format xml", "no option --relern", "no option -z", None}


def test_documented_command_lines_use_only_what_exists():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("man/*.scd")]
    lines = [(path.name, words) for path in paths for words in command_lines_in(path.read_text())]
    assert {name for name, _ in lines} >= {"README.md", *(path.name for path in ROOT.glob("man/*.scd"))}
    assert [(name, shlex.join(words), fault) for name, words in lines if (fault := fault_in(words))] == []


# Ctrl-T prints the line as it stands, and clears it. "brew" is a program with a completion of its own.
BASH_SETUP = rf"""
source {BASH_COMPLETION}
source {shlex.quote(str(COMPLETIONS / "perfguard"))}
complete -W --strength brew
bind -x '"\C-t": echo "<<<$READLINE_LINE>>>"; READLINE_LINE='
"""
ZSH_SETUP = rf"""
fpath=({shlex.quote(str(COMPLETIONS))} $fpath)
autoload -U compinit && compinit -u -D
_brew() {{ compadd -- --strength }}
compdef _brew brew
show-line() {{ zle -I; print -r -- "<<<$BUFFER>>>"; BUFFER= }}
zle -N show-line
bindkey -e '^T' show-line
"""


class Shell:
    """An interactive shell on a terminal, in a folder that has a few files."""

    def __init__(self, name, folder):
        (folder / "two words.db").touch()
        (folder / "debug files").mkdir()
        (folder / "debug.log").touch()
        (folder / ".zshenv").write_text("unsetopt global_rcs\n")
        (folder / ".zshrc").write_text(ZSH_SETUP + "PS1='ready> '\n")
        (folder / ".bashrc").write_text(BASH_SETUP + "PS1='ready> '\n")
        environment = {"PATH": f"{PERFGUARD.parent}:/usr/bin:/bin", "HOME": str(folder), "TERM": "xterm"}
        self.name, self.screen = name, ""
        self.terminal, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        argv = ["setsid", "--ctty", name, "-i"]
        self.process = subprocess.Popen(argv, stdin=device, stdout=device, stderr=device, cwd=folder, env=environment)
        os.close(device)

    def find(self, pattern):
        while select.select([self.terminal], [], [], 0)[0]:
            self.screen += os.read(self.terminal, 65536).decode(errors="replace")
        return re.search(pattern, self.screen, re.S)

    def type(self, keys, awaited):
        self.screen = ""
        os.write(self.terminal, keys.encode())
        return wait_for(lambda: self.find(awaited), f"{awaited} in {self.name}")

    def complete(self, line):
        return self.type(f"{line}\t\x14", "<<<(.*?)>>>.*ready> ")[1]

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=["bash", "zsh"])
def shell(request, tmp_path_factory):
    need(request.param)
    if request.param == "bash":
        need("bash-completion")
    with contextlib.closing(Shell(request.param, tmp_path_factory.mktemp("home"))) as shell:
        wait_for(lambda: shell.find("ready> "), "the prompt")
        yield shell


# A bar marks where Tab is pressed, and what follows is what it adds.
@pytest.mark.parametrize(
    "line",
    [
        "ref|ine",
        "sup|",
        "help doc|tor",
        "detect tr|ain",
        "audit ev|ents",
        "run --rel|earn",
        "audit events --abn|ormal",
        "audit --wor|",
        "stat --simul|ate",
        "report --format pp|rof",
        "report --format=fo|lded",
        "show -f j|son",
        "show -f pp|",
        "report --cause pre|empted",
        "detect returns --rule b|oth",
        r"report tw|o\ words.db",
        r"report two\ w|ords.db",
        'report "two w|ords.db"',
        r"report --since 1h -- tw|o\ words.db",
        r"run -qo tw|o\ words.db",
        r"run --output=tw|o\ words.db",
        r"detect eval --healthy a.csv tw|o\ words.db",
        r"audit events --healthy tw|o\ words.db",
        r"report --debug-dir deb|ug\ files/",
        "run --ceiling tw|",
        "doctor tw|",
        "stat -e cycles,context-sw|itches",
        "run -- perfgu|ard",
        "run perfgu|ard",
        "run -- brew --s|trength",
        "run -q brew --s|trength",
        r"run --metrics=localhost:9464 -o two\ words.db -- brew --s|trength",
        "audit events -- brew --s|trength",
        "stat -- perfguard detect sc|ore",
        r"record -- cat tw|o\ words.db",
    ],
)
def test_tab_completes(shell, line):
    typed, added = f"perfguard {line}".split("|")
    assert shell.complete(typed).rstrip(" ,") == typed + added


@pytest.mark.parametrize("line", ["attach ", "stat --pid=", "record -p "])
def test_tab_offers_process_ids(shell, line):
    """Tab ends a word only if it is the one match, and the shell's own ID may begin a longer one."""
    typed = f"perfguard {line}{shell.process.pid}"
    rivals = list(Path("/proc").glob(f"{shell.process.pid}?*"))
    assert shell.complete(typed) == typed + " " or rivals


def test_every_command_offers_its_options(shell):
    for command in commands():
        typed = " ".join(("perfguard", *command, "--hel"))
        assert shell.complete(typed) == typed + "p "


@pytest.mark.parametrize("shell", ["zsh"], indirect=True)
def test_zsh_describes_commands_and_options(shell):
    shell.type("perfguard detect \t", r"collect +-- Sample a program's counts")
    shell.complete("")
    shell.type("perfguard run --on-incident\t", r"--on-incident-rate +-- [^\n]*\(default: 10\)")
    shell.complete("")
