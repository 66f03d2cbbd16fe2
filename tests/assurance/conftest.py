"""The small project of `books`, built once."""

import shutil

import pytest

from tests.assurance.books import Books


@pytest.fixture(scope="session")
def books_once(tmp_path_factory):
    return Books.create(tmp_path_factory.mktemp("books")).root


@pytest.fixture(scope="session")
def closed_once(books_once, tmp_path_factory):
    books = Books(shutil.copytree(books_once, tmp_path_factory.mktemp("closed") / "project"))
    for who in ("first", "second"):
        assert books.sign(who).code == 0
    return books.root


@pytest.fixture
def books(books_once, tmp_path):
    return Books(shutil.copytree(books_once, tmp_path / "books"))


@pytest.fixture
def closed(closed_once, tmp_path):
    """With October closed."""
    return Books(shutil.copytree(closed_once, tmp_path / "closed"))
