"""Which lines go or stay together. A line's first character is its block, or `=` if it stays."""

import random
import textwrap

import pytest
from support.corpora import blocks, kept_by

PARAGRAPH = "A paragraph from a web page is one long line. " * 4

CASES = {
    "sentences": """
        a The first sentence ends here.
        b The second one is wrapped, and goes on in
        b two more lines of the
        b text.
        c Is the third a question?
        d "It is quoted."
    """,
    "a capital after a linking word": """
        a It was given to the
        a Royal Society.
        b Die Datei liegt in einem
        b Verzeichnis.
    """,
    "a capital after a full line": """
        a The committee was chaired for ten years by Professor
        a Smith, who then retired.
    """,
    "abbreviations": """
        a Ask a doctor, e.g.
        a Dr.
        a J.
        a Smith, about pills, drops etc.
        a before you go.
    """,
    "a quotation": """
        a "Stop the machine!"
        a he shouted.
    """,
    "a reference after the stop": """
        a It was founded in 1850.[12]
        b It closed in 1900.
    """,
    "Japanese": """
        a このコマンドは本番環境のサーバー
        a 上で実行しないでください。
        b 「詳細は次の章にあります。」
        c 以上です。
    """,
    "Chinese": """
        a 这个工具会清除磁盘上的所有数
        a 据，并且无法恢复。
        b 请先备份。
    """,
    "Russian, Arabic, Hindi and Korean": """
        a Никогда не запускайте эту
        a команду.
        b لا تقم بتشغيل هذا
        b الأمر؟
        c यह आदेश कभी
        c न चलाएँ।
        d 이 명령을 실행하지
        d 마십시오.
    """,
    "Thai": """
        a อย่าเรียกใช้คำสั่งนี้บนเครื่อง
        a ที่ใช้งานจริง
    """,
    "rows under a header and its rule": """
        = Start      End        Size     Use
        = ----------------------------------
        = 00000000   7fffffff   2GB      user space
        = 80000000   ffffffff   2GB      kernel space
    """,
    "double spacing": """
        a A scanned page may have a blank line after every
        =
        a line of its text.
    """,
    "a web page": f"""
        a Home | Products | About us | Contact
        b A heading with no stop
        c {PARAGRAPH}
        d Subscribe to our newsletter
        e © 2020 Example. All rights reserved
    """,
    "a footer with no stop": """
        a Share this page with friends
        b The text of the page is a good deal longer than its footer is.
    """,
    "a sentence that goes on indented": """
        = - Never run this command as
        =   Administrator.
        a - Take a backup first.
    """,
    "a list with its lead-in": """
        a You will need these:
        =
        a 1. A spade.
        a 2. A bucket.
        =
        b Then dig.
    """,
    "a lead-in to code": """
        = Run it like this::
        =
        =     tool --wipe
        =
        a It takes an hour.
        =
        = Or like this
        =
        = ::
        =
        =     tool --quick
        =
        = $ tool --help
        = usage: tool [--wipe]
    """,
    "a sentence that ends in a title or a name": """
        = The driver has these controls:
        =
        = Gain
        = ----
        a To remove it, call
        =
        a :c:func:`remove`
    """,
    "titles": """
        = ===========
        = The big one
        = ===========
        a Text below it.
        =
        = 概要
        = ====
        = ## A Markdown heading
        b More text.
        = 4.3.1. A numbered heading
    """,
    "directives and link targets": """
        a .. SPDX-License-Identifier: GPL-2.0
        = .. _a-label:
        =
        = .. function:: open(path, mode)
        =
        =    Opens it.
        =
        b Text.
        =
        = [home]: https://example.com/
    """,
    "fields": """
        a :title: A book.
        =
        a :author: Its author.
    """,
    "Markdown tables": """
        a | Name | Use |
        a |---|---|
        a | one | The first. |
        b Text between.
        =
        c Name | Use.
        c --- | ---
        c One | The first.
        c Two | The second.
    """,
    "a grid table": """
        a +-----+-----+
        a | A.  | B.  |
        a +=====+=====+
        a | C.  | D.  |
        a +-----+-----+
        =
        b Text.
    """,
    "a simple table": """
        a =====  =====
        a Name   Use.
        a =====  =====
        a One    First.
        =
        a Two    Second.
        a =====  =====
        =
        b Text.
    """,
    "columns without borders": """
        a One\tThe first.
        a Two\tThe second.
        b Text.
    """,
    "formulas": r"""
        = The sum is
        =
        = $$
        = S = a + b.
        = $$
        =
        = where both are real.
        a That is all.
        = \[
        = X = 1.
        = \]
        b So is this.
        = \begin{align}
        = \begin{split} A = 1. \end{split}
        = B = 2.
        = \end{align}
        c The end.
    """,
    "a formula that is never closed": """
        = $$ X = 1.
        =
        a Text.
    """,
    "comments and quoted mail": """
        a # This program is free software; you may pass on
        a # Copies of it.
        b # It has no warranty.
        =
        c > Did you read what Professor
        c > Smith wrote?
    """,
    "a YAML file": """
        = %YAML 1.2
        = title: One of many such files.
    """,
    "a Python module": """
        a # Copyright 2020.
        = '''Its docstring starts here.
        =
        = And it ends here.
        = '''
    """,
    "a man page": r"""
        a .\" Copyright 2020.
        = .TH TOOL 1
        = .SH DESCRIPTION
        b Call
        b .BR open (2)
        b .\" A remark within the sentence.
        b First, then write to
        = .RS
        b Some Address
        = .RE
        b \fBand wait.\fP
        = .PP
        c 詳細は
        c .B tool
        c を参照。
        = .TP
        = .B \-f
        = Forces it.
        = .nf
        = Example.
        = .fi
        d .TS
        d One.
        d Two.
        d .TE
        = .SH SEE ALSO
    """,
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", CASES)
def test_blocks(case, ending):
    rows = textwrap.dedent(CASES[case]).strip("\n").split("\n")
    names = sorted({row[0] for row in rows} - {"="})
    expected = [[n for n, row in enumerate(rows) if row[0] == name] for name in names]
    assert blocks(ending.join(row[2:] for row in rows)) == expected


def test_with_code_a_formula_is_one_block_and_a_line_of_code_another():
    assert blocks("$$\nA = 1.\n$$\n```\none()\ntwo()\n```", code=True) == [
        [0, 1, 2],
        *([n] for n in range(3, 7)),
    ]


@pytest.mark.parametrize("mode", ["paragraph", "ngram"])
@pytest.mark.parametrize("width", [30, 45, 72, 100])
def test_wrapped_sentences_stay_whole_or_go_whole(tmp_path, mode, width):
    rng = random.Random(width)
    words = ["the", "of", "disk", "Server", "runs", "2024", "(twice)", "Linux", "and", "backup,"]
    starts = [" ".join(["It", *rng.choices(words, k=30)]) for _ in range(8)]
    documents = [
        [f"{rng.choice(starts)} {rng.choice(['one', 'two', 'six'])}." for _ in range(3)]
        + [f"It is number {number}."]
        for number in range(40)
    ]
    texts = ["\n".join(textwrap.fill(one, width) for one in own) for own in documents]
    kept = [text.replace("\n", " ") for text in kept_by(tmp_path, texts, mode=mode)]
    left = [[f"{one.rstrip('.')}." for one in text.split(". ")] for text in kept]
    assert all(set(some) <= set(own) for some, own in zip(left, documents, strict=True))
    assert sum(map(len, left)) < 100
