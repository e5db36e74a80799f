from tests.behaviour.steps import start_now
from tests.pages.stories import HOME


def test_a_cancelled_run_says_that_its_job_goes_on_for_as_long_as_it_does(acme, manager):
    def says_so():
        pages = (manager.open(f"{HOME}/runs/{run}"), manager.open(f"{HOME}/runs"))
        return ["Job goes on" in page.text for page in pages]

    acme.agent.obeys_stop = False
    run = start_now(acme)
    acme.manager.post(f"runs/{run}/cancel")
    assert says_so() == [True, True]
    acme.agent.finish(run)
    acme.world.wait(5)
    assert says_so() == [False, False]
