"""An erased snapshot records that its models predate `forget`, and drops the user's timestamps."""

from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.update import update_snapshot
from subatlas.settings import Settings
from subatlas.snapshot.sections import Subreddits
from tests.support.factories import build_test_atlas, create_test_store, make_comment_line
from tests.support.forgetting import (
    FAST_PLAN,
    FORGOTTEN_USER,
    FORGOTTEN_USER_RECORDS,
    OTHER_USER_RECORDS,
    open_current_atlas,
)


def test_erased_since_training_is_set_until_the_next_build(tmp_path):
    def is_erased_since_training():
        return open_current_atlas(settings.data).snapshot.manifest.erased_since_training

    settings = Settings(data=tmp_path / "data")
    build_test_atlas(tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN)
    forget_user("nobody", settings)
    assert not is_erased_since_training()
    forget_user(FORGOTTEN_USER, settings)
    assert is_erased_since_training()
    (tmp_path / "new.jsonl").write_text(make_comment_line("new", "zoe"))
    create_test_store(tmp_path, tmp_path / "new.jsonl")
    assert update_snapshot(settings)
    assert is_erased_since_training()
    build_snapshot(settings, FAST_PLAN)
    assert not is_erased_since_training()


def test_last_active_excludes_the_forgotten_user(tmp_path):
    records = [
        make_comment_line("a", "ada", day=1),
        make_comment_line("b", FORGOTTEN_USER, day=9),
        make_comment_line("c", "ada", subreddit="golf", day=5),
        make_comment_line("d", FORGOTTEN_USER, subreddit="golf", day=2),
        make_comment_line("e", FORGOTTEN_USER, subreddit="chess", day=3),
    ]
    build_test_atlas(tmp_path, "".join(records), plan=FAST_PLAN)
    forget_user(FORGOTTEN_USER, Settings(data=tmp_path / "data"))
    snapshot = open_current_atlas(tmp_path / "data").snapshot
    timestamps = snapshot.open_section(Subreddits).last_active.tolist()
    expected = {"nba": 1_672_531_200 + 86_400, "golf": 1_672_531_200 + 5 * 86_400, "chess": 0}
    assert dict(zip(snapshot.subreddits.all_names, timestamps, strict=True)) == expected
