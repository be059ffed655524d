import signal

import pytest
from test_training import Troubled, run, same_weights

from handkit.experiments import runs


def test_ctrl_c_saves_the_steps_since_the_last_checkpoint(tmp_path):
    data = Troubled(lambda batch: signal.raise_signal(signal.SIGINT) or batch)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, data, checkpoint_seconds=1e6)
    assert runs.read_checkpoint(tmp_path)["history"]["step"] == 3
    same_weights(run(tmp_path)[0], run(None)[0])
