from pathlib import Path

from benchmarks.scores import f1_by_group, order_score
from router_bls.comparing.labels import LabelledPage


def test_f1_counts_words_and_chinese_characters_outside_unlabelled_regions():
    page = LabelledPage("set", Path(), ["Green tea, 绿茶", "a pot"], [[[50, 50], [60, 60]]], [])
    read = [
        {"text": "GREEN ｔｅａ绿茶 apot", "box": [[0, 0], [9, 9]]},
        {"text": "a figure's caption", "box": [[52, 52], [58, 58]]},
    ]
    assert f1_by_group([page], [read]) == {"set": 200 * 4 / (6 + 5)}


def test_order_counts_pairs_of_lines_in_different_blocks():
    page = LabelledPage("set", Path(), [], [], [[[0, 0], [9, 9]], [[20, 0], [29, 9]]])
    read = [{"text": "", "box": [[x, 5]]} for x in (1, 21, 2, 99, 22)]
    assert order_score([page], [read]) == 75
