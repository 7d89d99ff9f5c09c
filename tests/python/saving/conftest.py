import copy
import pickle

import pytest


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(params=[through_pickle, copy.deepcopy])
def duplicate(request):
    return request.param
