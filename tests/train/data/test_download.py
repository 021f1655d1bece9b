import dataclasses
import gzip
import hashlib
import http.server
import json
import shutil
import threading
import zipfile
from functools import partial

import click
import pytest

from funny_runtime import FunnyError, InputError
from funny_runtime.model.registry import get_cache_dir
from funny_train import cli
from funny_train.data import download, headlines, resources
from funny_train.data.headlines import compute_content_hash, load_headline_sets
from funny_train.data.loading import load_data
from helpers import SHARED, needs_real_data

NEWS = ["Mayor opens  bridge", "Bank loses report"]
TITLES = ["Senate\n rejects plan ", "Café wins prize", "Senate rejects plan"]
DISTINCT_TITLES = ["Café wins prize", "Senate rejects plan"]
NYT_HEADLINES = ["Judge bans plan, again"]


def run_data_command(*arguments):
    cli.funny_train.main(["data", *arguments], standalone_mode=False)


@pytest.fixture
def site(data_dir, tmp_path):
    """A directory with small substitutes for the four public files."""
    site = tmp_path / "site"
    shutil.copytree(data_dir, tmp_path / "task" / "top" / "subtask-1")
    shutil.make_archive(site / "task", "zip", tmp_path / "task")
    (site / "news.gz").write_bytes(gzip.compress("\n\n".join(NEWS).encode()))
    with zipfile.ZipFile(site / "articles.zip", "w") as archive:
        archive.writestr("top/data/splits/other.json", "{}")
        for index, title in enumerate(TITLES):
            archive.writestr(f"top/data/jsons/{index}.json", json.dumps({"title": title}))
    with zipfile.ZipFile(site / "nyt.zip", "w") as archive:
        archive.writestr(
            "top/headlines/1.csv", 'id,headline\n1,"Judge  bans plan, again"\n2,Too short\n'
        )
    return site


@pytest.fixture
def server(site, tmp_path, monkeypatch):
    """Redirect every download to a loopback server, empty the cache, and yield the base URL."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        base_url = f"http://127.0.0.1:{server.server_port}"
        content = (site / "task.zip").read_bytes()
        checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
        task = download.RemoteFile(
            "task.zip", f"{base_url}/task.zip", len(content), checksum, "--data"
        )
        news, articles, nyt = headlines.HEADLINE_SETS
        sets = [
            dataclasses.replace(news, url=f"{base_url}/news.gz", sha256=compute_content_hash(NEWS)),
            dataclasses.replace(
                articles,
                url=f"{base_url}/articles.zip",
                sha256=compute_content_hash(DISTINCT_TITLES),
            ),
            dataclasses.replace(
                nyt, url=f"{base_url}/nyt.zip", sha256=compute_content_hash(NYT_HEADLINES)
            ),
        ]
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "TASK_DATASET", task)
        monkeypatch.setattr("funny_train.data.loading.TASK_DATASET", task)
        monkeypatch.setattr(headlines, "HEADLINE_SETS", sets)
        yield base_url
        server.shutdown()


def test_data_command_caches_default_downloads(server, site, data, capsys):
    for load in (load_data, load_headline_sets):
        with pytest.raises(InputError, match="funny-train data"):
            load()
    run_data_command()
    shutil.rmtree(site)
    run_data_command()
    assert load_data().train == data.train
    assert load_headline_sets() == {
        "chakraborty": NEWS,
        "allsides": DISTINCT_TITLES,
        "nyt": NYT_HEADLINES,
    }
    printed = set(capsys.readouterr().out.splitlines())
    assert printed == set(map(str, get_cache_dir().iterdir()))
    assert len(printed) == 4


def test_corrupt_cache_is_rejected_and_downloaded_again(server):
    run_data_command()
    for path in get_cache_dir().iterdir():
        path.write_bytes(path.read_bytes()[:20])
    for load in (load_data, load_headline_sets):
        with pytest.raises(InputError, match="funny-train data"):
            load()
    run_data_command()
    assert list(load_headline_sets().values()) == [NEWS, DISTINCT_TITLES, NYT_HEADLINES]


@pytest.mark.parametrize("name", ["humicroedit", "chakraborty", "allsides", "nyt"])
def test_invalid_or_missing_download_is_not_cached(server, site, name):
    (site / "other").write_bytes(b"something else")
    with pytest.raises(FunnyError, match="not the expected file"):
        run_data_command(name, "--url", f"{server}/other")
    for url in (f"{server}/missing", "not a url"):
        with pytest.raises(FunnyError, match=r"could not download.*your own copy"):
            run_data_command(name, "--url", url)
    assert not list(get_cache_dir().iterdir())


def test_download_aborts_above_max_bytes(server, site):
    (site / "task.zip").write_bytes(bytes(300_000))
    with pytest.raises(FunnyError, match=r"it exceeds [\d,]+ bytes"):
        run_data_command()


def test_url_option_requires_exactly_one_file(server, site):
    run_data_command("--url", (site / "task.zip").rename(site / "moved.zip").as_uri())
    assert [path.name for path in get_cache_dir().iterdir()] == ["task.zip"]
    with pytest.raises(click.UsageError, match="exactly one"):
        run_data_command("chakraborty", "allsides", "--url", f"{server}/news.gz")


def test_load_headline_sets_identifies_source_by_content(server, tmp_path):
    copy, own = tmp_path / "copy.txt", tmp_path / "own.txt"
    copy.write_bytes("\r\n".join(reversed(NEWS)).encode("utf-8-sig"))
    own.write_bytes(b"Judge bans plan\n")
    expected = {"own-headlines": ["Judge bans plan"], "chakraborty": NEWS[::-1]}
    assert load_headline_sets([own, copy]) == expected


@needs_real_data
def test_load_headline_sets_identifies_public_sets():
    files = sorted(SHARED.glob("*-headlines.txt*"))
    assert list(load_headline_sets(files)) == ["allsides", "chakraborty", "nyt"]


@pytest.fixture
def glove(server, site, tmp_path, monkeypatch):
    """Serve a small GloVe file, and an index with its checksum in gensim-data's format."""
    file = site / resources.GLOVE_NAME / f"{resources.GLOVE_NAME}.gz"
    file.parent.mkdir()
    file.write_bytes(gzip.compress(b"mayor 0.5 1.5\n"))
    entry = {"checksum": hashlib.md5(file.read_bytes()).hexdigest()}
    (site / "list.json").write_text(json.dumps({"models": {resources.GLOVE_NAME: entry}}))
    monkeypatch.setattr(resources, "GLOVE_INDEX_URL", f"{server}/list.json")
    monkeypatch.setattr(resources, "GLOVE_BASE_URL", server)
    monkeypatch.setenv("GENSIM_DATA_DIR", str(tmp_path / "gensim"))
    monkeypatch.delenv("FUNNY_GLOVE", raising=False)
    return file


def test_glove_is_downloaded_to_own_cache(glove, tmp_path):
    run_data_command("glove")
    assert resources.find_glove_path().read_bytes() == glove.read_bytes()
    assert list(get_cache_dir().iterdir()) == [resources.find_glove_path()]
    assert not (tmp_path / "gensim").exists()
    (glove.parent.parent / "list.json").unlink()
    run_data_command("glove")  # The second call makes no request.


def test_glove_with_wrong_checksum_is_not_cached(glove, capsys):
    glove.write_bytes(b"truncated")
    with pytest.raises(FunnyError, match=r"checksum is md5:.*FUNNY_GLOVE"):
        run_data_command("glove")
    assert capsys.readouterr().out == ""
    assert not list(get_cache_dir().iterdir())
    with pytest.raises(InputError, match="GloVe"):
        resources.find_glove_path()


def test_glove_in_gensim_cache_is_reused(glove, tmp_path):
    existing = shutil.copytree(glove.parent, tmp_path / "gensim" / glove.parent.name) / glove.name
    glove.unlink()
    run_data_command("glove")
    assert resources.find_glove_path() == existing
    assert list(existing.parent.iterdir()) == [existing]


def test_spacy_download_error_names_cause_and_variable(server, monkeypatch, capsys):
    monkeypatch.setattr("spacy.about.__compatibility__", f"{server}/missing")
    with pytest.raises(FunnyError, match=r"could not download spacy \(its.*FUNNY_SPACY"):
        run_data_command("spacy")
    assert "Server error (404)" in capsys.readouterr().err


def test_wordnet_download_error_names_variable(server, monkeypatch):
    monkeypatch.setattr("nltk.downloader._downloader._url", f"{server}/missing")
    with pytest.raises(FunnyError, match=r"could not download wordnet \(.+NLTK_DATA"):
        run_data_command("wordnet")
