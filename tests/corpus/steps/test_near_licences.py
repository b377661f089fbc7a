"""In `near`, a text that opens with a licence comment must match with it and without it."""

import textwrap
from pathlib import Path

import pandas as pd
import pytest
from support.corpora import kept_by, read_jsonl
from support.near import in_parts, prose, signatures

import maybeset as ms
from maybeset._native import words as native

CASES = Path(__file__).parents[2] / "cases"
TERMS = textwrap.fill(f"Copyright 2020 the guild. {prose('terms', 600)}")


def lines(mark):
    return textwrap.indent(TERMS, mark) + "\n"


COMMENTS = [
    *map(lines, ["// ", "# ", "-- ", ";; ", "% ", "! ", '.\\" ', "REM ", "dnl ", "' ", ".. "]),
    *(f"{a}{TERMS}{b}\n" for a, b in [("/*", "*/"), ("<!--", "-->"), ("(*", "*)"), ('"""', '"""')]),
    "#!/bin/sh\n# -*- coding: utf-8 -*-\n\n" + lines("#"),
    "\ufeff" + lines("// ").replace("\n", "\r\n"),
    f'<?xml version="1.0"?>\n<!--{TERMS}-->\n',
    f"<?php /*{TERMS}*/ ",
    f"#ifndef A_H\n#define A_H\n/*{TERMS}*/\n",
    "..\n" + lines("   ") + "\n",
    "// © The guild\n\n" + lines("// ").replace("Copyright", "No WARRANTY"),
]


def kept(texts):
    with ms.Deduper("near") as deduper:
        return deduper.add_many(texts).tolist()


def test_unrelated_files_under_one_licence_stay(tmp_path):
    texts = [record["text"] for record in read_jsonl(CASES / "licence.jsonl")]
    assert kept_by(tmp_path, texts, mode="near") == texts
    assert ms.duplicates(pd.DataFrame({"text": texts}), mode="near")["cluster_id"].to_pylist() == [
        0,
        1,
    ]


@pytest.mark.parametrize("comment", COMMENTS, ids=lambda comment: ascii(comment[:8]))
@pytest.mark.parametrize("size", [3, 30])
def test_in_any_language_only_copies_go(comment, size):
    one, other = prose(1, size), prose(2, size)
    later = comment.replace("2020", "2024")
    assert kept([comment + one, comment + other, later + one]) == [True, True, False]


def test_files_that_differ_only_in_the_comment_stay():
    assert kept([f"# Copyright. {prose(n, 40)}\nfrom . import *\n" for n in (1, 2)]) == [True] * 2


def test_a_small_comment_does_not_keep_a_copy():
    text, comment = prose(1, 300), f"# Copyright {prose(2, 20)}\n"
    assert kept([text, comment + text]) == kept([comment + text, text]) == [True, False]


def test_a_description_after_the_licence_counts_with_the_code():
    texts = [f"/*{TERMS}*/\n// {prose(n, 20)}\n#include <a.h>\n" for n in (1, 2)]
    assert kept(texts) == [True, True]


def test_files_of_nothing_but_the_licence_are_copies():
    assert kept([lines("# "), lines("# ").replace("2020", "2024") + "\n\n"]) == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        TERMS,
        "// A parser.\nint a;",
        "/* Copyright",
        "#include <license.h>",
        "a;\n// Copyright\nb;",
        "",
    ],
)
def test_other_texts_have_one_part(text):
    assert native.without_licence(text.encode()) == (False, text.encode())


@pytest.mark.parametrize(("comment_words", "size"), [(10, 20), (600, 500), (40_000, 50_000)])
def test_the_signatures_are_those_of_the_whole_and_of_the_rest(comment_words, size):
    comment, rest = f"# © {prose(0, comment_words)}\n", f"a + {prose(1, size)}"
    found = signatures([in_parts("Short", comment + rest, rest)], version=3)
    assert (found == signatures([comment + rest, rest, rest], version=2)).all()


def test_a_record_of_very_many_licensed_parts():
    found = signatures([in_parts(*[f"# © {prose(0, 30)}\n{prose(1, 30)}"] * 300)], version=3)
    assert len(found) == 255
