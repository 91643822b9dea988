"""Lanes, limits and unique keys, as they are worked out at dispatch."""

import pytest

import jobd
from jobd.core.lanes import Rules, decode_rules, lane_parts


@pytest.fixture
def define(request):
    def define(name="job", **options):
        def send(tenant, page=1, api_token=""): ...

        return jobd.job(name=f"{name}.{request.node.name}"[:200], **options)(send)

    return define


def lane(call):
    return call.placed[0]


def rules(call):
    return decode_rules(call.placed[1])


def key(call):
    return call.placed[2]


def by_region(tenant, page=1, api_token=""):
    return tenant[:2]


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{tenant}", "EU@50%"),
        ("{tenant}/{page:02}", "EU@50%/01"),
        ("{tenant[0]}", "E"),
        (by_region, "EU"),
        (lambda tenant: len(tenant), "6"),
        (str.lower, "eu@50%"),
    ],
)
def test_a_lane_is_named_from_the_arguments(define, template, name):
    assert lane_parts(lane(define(lane=template).bind("EU@50%")))[0] == name


def test_jobs_share_lanes_only_under_one_template(define):
    same = {lane(define(name, lane="{tenant}").bind("1")) for name in "ab"}
    others = [define("c", lane="{page}"), define("d", lane=by_region), define("e", lane=lambda _: 1)]
    others.append(define("f", lane=lambda _: 1))
    assert len(same) == 1
    assert len(same | {lane(job.bind("1")) for job in others}) == 5


def test_awkward_names_stay_short_printable_and_apart(define):
    job = define(lane="{tenant}")
    lanes = {lane(job.bind(name)) for name in ("x" * 5000, "x" * 5001, "a\nb", "a b", "a\0b", "")}
    assert len(lanes) == 6
    assert all(each.isprintable() and len(each) < 200 for each in lanes)


def test_a_secret_does_not_show_in_a_lanes_name(define):
    job = define(lane="{api_token}")
    one, other = (lane(job.bind("a", api_token=token)) for token in ("hunter2", "hunter3"))
    assert one != other
    assert "hunter" not in one


def test_limits_without_a_lane_are_the_whole_jobs(define):
    job = define(max_running=2, rate="100/m")
    assert lane(job.bind("a")) == lane(job.bind("b")) != lane(define("other", max_running=2).bind("a"))
    assert rules(job.bind("a")) == Rules(2, False, 60_000, 100)


def test_options_choose_a_lane_and_set_its_rate(define):
    job = define(lane="{tenant}", max_running=2, rate="1/s")
    call = job.options(lane="b", rate="5/10s").bind("a")
    assert (lane(call), rules(call)) == (lane(job.bind("b")), Rules(2, False, 10_000, 5))
    assert rules(job.bind("a")).rate == 1
    assert lane(job.options(lane=by_region).bind("EU1")) != lane(job.bind("EU"))  # another template


def test_the_order_of_options_does_not_change_the_lane(define):
    job = define()
    senders = [
        job.options(lane="a", rate="1/s"),
        job.options(lane="a").options(rate="1/s"),
        job.options(rate="1/s").options(lane="a"),
    ]
    assert len({sender.bind("x").placed for sender in senders}) == 1


def test_only_a_job_without_limits_can_go_to_another_queue(define):
    assert define("free", lane="{tenant}").options(queue="other").bind("a").route.queue == "other"
    with pytest.raises(jobd.ConfigError, match="belong to queue 'default'"):
        define(rate="1/s").options(queue="other")


def test_a_unique_key_is_the_name_and_arguments_however_they_are_spelt(define):
    job = define(unique=True)
    assert key(job.bind("a")) == key(job.bind("a", 1)) == key(job.bind(page=1, tenant="a"))
    assert key(job.bind({"x": 1, "y": 2})) == key(job.bind({"y": 2, "x": 1}))
    assert len({key(job.bind("a")), key(job.bind("a", 2)), key(define("other", unique=True).bind("a"))}) == 3


def test_a_key_template_ignores_the_other_arguments(define):
    job = define(unique="{tenant}")
    assert key(job.bind("a", 1)) == key(job.bind("a", 2)) != key(job.bind("b", 1))


@pytest.mark.parametrize("unique", [True, "{tenant}"])
def test_a_ref_that_repeats_the_options_is_placed_like_the_job(define, unique):
    options = {"lane": "{tenant}", "ordered": True, "unique": unique}
    job = define(**options)
    by_ref = jobd.ref(job.name, **options).bind(tenant="a", page=1, api_token="")
    assert by_ref.placed == job.bind("a").placed


def test_a_template_that_cannot_be_filled_in_is_refused():
    with pytest.raises(jobd.InvalidPayload, match="tenant"):
        jobd.ref("send", lane="{tenant}").bind("by position")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lane": "tenant"}, "names no parameter"),
        ({"lane": "{tenat}"}, "no parameter of the job.*tenant"),
        ({"lane": "{}"}, "no parameter"),
        ({"lane": "{tenant"}, "expected '}'"),
        ({"lane": 5}, "str"),
        ({"unique": "{user}"}, "no parameter"),
        ({"unique_until": "started"}, "unique_until"),
        ({"unique": True, "unique_until": "done"}, "unique_until"),
        *(({"rate": rate}, "expected a rate") for rate in (100, "100", "0/s", "5/0s", "5/week", "-1/s")),
        *(({"max_running": most}, "max_running") for most in (0, True, "2")),
        ({"ordered": True, "max_running": 2}, "ordered"),
        ({"ordered": "no"}, "ordered"),
    ],
    ids=str,
)
def test_mistakes_are_errors_where_the_job_is_defined(define, options, message):
    with pytest.raises(jobd.ConfigError, match=rf"test_placement\.py:\d+: .*{message}"):
        define(**options)


def test_check_refuses_differing_limits_on_one_template_in_one_queue(local_app):
    source = """
        @jobd.job(lane="{tenant}", max_running=1)
        def one(tenant): ...

        @jobd.job(lane="{tenant}", max_running=2, queue=QUEUE)
        def two(tenant): ...
    """
    local_app.configure({"queue": ["default", "other"]})
    local_app.write_jobs(source.replace("QUEUE", "'other'"))
    local_app.run("check")
    local_app.write_jobs(source.replace("QUEUE", "'default'"))
    error = local_app.run("check", code=78).stderr
    assert all(word in error for word in ("jobs.one", "jobs.two", "max_running"))
