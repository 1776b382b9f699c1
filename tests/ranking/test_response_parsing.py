"""Extraction of the JSON answer from a model response that contains code fences, reasoning or prose."""

import json
import re

from tests.support.mails import build_alert, build_job

ANSWER = json.dumps({"reason": "Knows {braces}, ``` and </think>.", "matches": [], "gaps": [], "score": 8}, indent=1)
DRAFT = '{"reason": "A draft.", "score": 1}'
EXPECTED_SCORES_BY_CONTENT = {
    ANSWER: 8,
    f"```json\n{ANSWER}\n```": 8,
    f"```json\n{ANSWER}\n```\nNote: skills {{Python}} matched.": 8,
    f"```\r\n{ANSWER}```\nI hope that helps.": 8,
    f"<think>Perhaps {DRAFT}</think>\n\n```JSON\n{ANSWER}\n```": 8,
    f"Perhaps {DRAFT}\n</think>{ANSWER}": 8,
    f"Here is the {{score}} object:\n{DRAFT}": 1,
    f"<think>Perhaps {DRAFT}": None,
    f"{DRAFT} or {ANSWER}": None,
    '```json\n{"reason": "Too high.", "score": 11}\n```': None,
    "I would say 8.": None,
}


def test_score_is_extracted_only_from_single_valid_json_answer(home, model_server):
    contents = list(EXPECTED_SCORES_BY_CONTENT)

    def build_response(request):
        job_number = int(re.search(rb"Python Developer (\d+)", request.body)[1])
        return 200, {"choices": [{"message": {"content": contents[job_number]}, "finish_reason": "stop"}]}

    model_server.fault = build_response
    home.import_mails(*(build_alert(build_job(number)) for number in range(len(contents))), status=None)
    assert home.read_scores() == {
        f"Python Developer {number}": score for number, score in enumerate(EXPECTED_SCORES_BY_CONTENT.values())
    }
