"""protocols/s3/multipart.scr, between boto3 and SeaweedFS."""

import hashlib
import json
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

import boto3
import pytest
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import ClientError

from apis.meddler import Meddler, lose_reply, lose_request, relay
from harness.process import PATIENCE
from harness.servers import S3_KEY, S3_SECRET, SeaweedFs
from harness.sessc import ROOT, sessc

PROTOCOL = ROOT / "protocols/s3/multipart.scr"
BUCKET = "uploads"
MIB = 1 << 20
SESSION = boto3.Session(S3_KEY, S3_SECRET, region_name="us-east-1")


def connect(address, attempts=3, secret=S3_SECRET, proxies=None):
    config = Config(
        signature_version="s3v4",
        s3={"addressing_style": "path"},
        retries={"mode": "standard", "total_max_attempts": attempts},
        proxies=proxies or {},
    )
    keys = {"aws_access_key_id": S3_KEY, "aws_secret_access_key": secret}
    return SESSION.client("s3", endpoint_url=f"http://{address}", config=config, **keys)


def new_key():
    return f"{uuid.uuid4().hex}/a b+é%.bin"


def padded(body):
    """To the least size of a part that is not the last."""
    return body.ljust(5 * MIB)


def content(s3, key):
    """Less the padding."""
    return s3.get_object(Bucket=BUCKET, Key=key)["Body"].read().translate(None, b" ")


def error_of(action, *arguments, **options):
    with pytest.raises(ClientError) as caught:
        action(*arguments, **options)
    return caught.value.response


def fetch(method, url, body=None):
    request = Request(url, body, {"content-type": "application/octet-stream"}, method=method)
    with build_opener(ProxyHandler({})).open(request) as reply:
        return reply.headers, reply.read()


class Upload:
    def __init__(self, s3, tiny=False, **options):
        self.s3 = s3
        self.tiny = tiny
        self.key = new_key()
        created = s3.create_multipart_upload(Bucket=BUCKET, Key=self.key, **options)
        self.ids = {"Bucket": BUCKET, "Key": self.key, "UploadId": created["UploadId"]}
        self.etags = {}

    def part(self, n, body=None, via=None):
        body = body or f"<{n}>".encode()
        body = body if self.tiny else padded(body)
        self.etags[n] = (via or self.s3).upload_part(**self.ids, PartNumber=n, Body=body)["ETag"]
        return self

    def complete(self, etags=None):
        parts = [{"PartNumber": n, "ETag": e} for n, e in etags or sorted(self.etags.items())]
        self.s3.complete_multipart_upload(**self.ids, MultipartUpload={"Parts": parts})
        return content(self.s3, self.key)

    def reaches_the_store(self, etags=None):
        """Whether a Complete of tiny parts gets as far as the check of their size."""
        return error_of(self.complete, etags)["Error"]["Code"] == "EntityTooSmall"

    def abort(self):
        return self.s3.abort_multipart_upload(**self.ids)["ResponseMetadata"]["HTTPStatusCode"]

    def url(self, operation, **more):
        return self.s3.generate_presigned_url(operation, {**self.ids, **more})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with SeaweedFs(tmp_path_factory.mktemp("seaweedfs")) as server:
        server.wait_until_ready()
        s3 = connect(server.address, attempts=10)
        s3.create_bucket(Bucket=BUCKET)
        s3.put_object(Bucket=BUCKET, Key="source", Body=padded(b"0123456789"))
        yield server


@pytest.fixture(params=["enforce", "observe"])
def monitor(request, start_monitor, store):
    return start_monitor(PROTOCOL, {"Store": store.address}, request.param)


def parallel_upload_file(s3, _, folder):
    data, key, path = random.Random(1).randbytes(16 * MIB), new_key(), folder / "file"
    path.write_bytes(data)
    parts = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    s3.upload_file(path, BUCKET, key, Config=parts)
    assert content(s3, key) == data.replace(b" ", b"")
    return s3.head_object(Bucket=BUCKET, Key=key)["ETag"]


def out_of_order_with_gaps(s3, *_):
    return Upload(s3).part(10000).part(7).part(1).complete()


def sent_again(s3, *_):
    return Upload(s3).part(1).part(1).part(1, b"new").part(2).part(1, b"newer").complete()


def copied(s3, *_):
    upload = Upload(s3).part(1).part(2)
    for n, span in [(2, f"bytes=0-{5 * MIB - 1}"), (3, "bytes=6-9")]:
        source = {"CopySource": f"{BUCKET}/source", "CopySourceRange": span}
        reply = s3.upload_part_copy(**upload.ids, PartNumber=n, **source)
        upload.etags[n] = reply["CopyPartResult"]["ETag"]
    error = error_of(s3.upload_part_copy, **upload.ids, PartNumber=4, CopySource=f"{BUCKET}/none")
    return error["Error"]["Code"], upload.complete()


def resumed_from_a_listing(s3, *_):
    upload = Upload(s3).part(1).part(2)
    assert s3.list_multipart_uploads(Bucket=BUCKET)["Uploads"]
    upload.etags = {p["PartNumber"]: p["ETag"] for p in s3.list_parts(**upload.ids)["Parts"]}
    return upload.part(3).complete()


def unquoted_etags(s3, *_):
    upload = Upload(s3).part(1).part(2)
    upload.etags[1] = upload.etags[1].strip('"')
    return upload.complete()


def checksums_in_aws_chunked(s3, *_):
    def as_over_tls(params, **_):
        params["context"]["checksum"]["request_algorithm"]["in"] = "trailer"

    encodings = []
    s3.meta.events.register("before-call.s3.UploadPart", as_over_tls)
    s3.meta.events.register(
        "before-send.s3.UploadPart",
        lambda request, **_: encodings.append(request.headers["Content-Encoding"]),
    )
    upload = Upload(s3, ChecksumAlgorithm="CRC32")
    reply = s3.upload_part(**upload.ids, PartNumber=1, Body=b"x" * MIB, ChecksumAlgorithm="CRC32")
    assert encodings == [b"aws-chunked"]
    part = {"PartNumber": 1, "ETag": reply["ETag"], "ChecksumCRC32": reply.get("ChecksumCRC32", "")}
    s3.complete_multipart_upload(**upload.ids, MultipartUpload={"Parts": [part]})
    return hashlib.sha256(content(s3, upload.key)).hexdigest()


def presigned(s3, *_):
    upload, listing = Upload(s3), ""
    for n in (1, 2):
        for body in (b"draft", f"final {n}".encode()):
            headers, _ = fetch("PUT", upload.url("upload_part", PartNumber=n), padded(body))
        etag = headers["etag"].replace('"', "&quot;")
        listing += f"\n  <Part><PartNumber>{n}</PartNumber><ETag>{etag}</ETag></Part>"
    document = f"<CompleteMultipartUpload>{listing}\n</CompleteMultipartUpload>".encode()
    for _ in range(2):
        fetch("POST", upload.url("complete_multipart_upload"), document)
    return content(s3, upload.key)


def parts_sent_past_the_proxy(s3, direct, _):
    return Upload(s3).part(1, via=direct).part(2).part(3, via=direct).complete()


def begun_elsewhere(s3, direct, _):
    upload = Upload(direct).part(1)
    upload.s3 = s3
    return upload.part(2).complete()


def refused_by_the_store(s3, *_):
    upload = Upload(s3).part(1)
    stranger = connect(s3.meta.endpoint_url.removeprefix("http://"), secret="wrong")
    codes = [error_of(upload.part, n, via=stranger)["Error"]["Code"] for n in (1, 2)]
    assert codes == ["SignatureDoesNotMatch"] * 2
    return upload.complete()


def aborted_twice(s3, *_):
    upload = Upload(s3).part(1)
    return upload.abort(), upload.abort(), Upload(s3).abort()


def aborted_after_complete(s3, *_):
    upload = Upload(s3).part(1)
    return upload.complete(), upload.abort()


@pytest.mark.parametrize(
    ("scene", "labels"),
    [
        (parallel_upload_file, "create created part stored complete"),
        (out_of_order_with_gaps, "stored complete"),
        (sent_again, "stored complete"),
        (copied, "copy copied complete"),
        (resumed_from_a_listing, "stored complete"),
        (unquoted_etags, "stored complete"),
        (checksums_in_aws_chunked, "stored complete"),
        (presigned, "stored complete"),
        (parts_sent_past_the_proxy, "stored complete"),
        (begun_elsewhere, "part complete"),
        (refused_by_the_store, "part complete"),
        (aborted_twice, "abort aborted"),
        (aborted_after_complete, "complete abort"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_good_use_goes_as_with_no_proxy(scene, labels, store, monitor, tmp_path):
    direct = connect(store.address)
    expected = scene(connect(store.address), direct, tmp_path)
    assert scene(connect(monitor.address), direct, tmp_path) == expected
    assert monitor.finish() == []
    assert monitor.labels() >= set(labels.split())
    assert len(monitor.records("unchecked")) == int(scene is begun_elsewhere)


def test_a_client_can_sign_the_real_name_and_use_the_monitor_as_its_http_proxy(store, monitor):
    s3 = connect(store.address, proxies={"http": f"http://{monitor.address}"})
    assert Upload(s3).part(1).complete() == b"<1>"
    assert monitor.finish() == []
    assert "complete" in monitor.labels()


@pytest.fixture(params=["enforce", "observe"])
def meddled(request, own, start_monitor, store):
    """A monitor, with a meddler on each side of it."""
    behind = own(Meddler(store.address))
    monitor = start_monitor(PROTOCOL, {"Store": behind.address}, request.param)
    before = own(Meddler(monitor.address))
    yield before, monitor, behind
    assert before.planned == behind.planned == []


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


@pytest.mark.usefixtures("no_backoff")
@pytest.mark.parametrize(("side", "loss"), [(0, lose_reply), (2, lose_reply), (2, lose_request)])
def test_boto3_retries_every_call_after_a_loss(meddled, side, loss):
    before, monitor, _ = meddled
    calls = [("POST", "uploads"), ("PUT", "Number=1"), ("PUT", "Number=2"), ("POST", "uploadId")]
    for method, target in [*calls, ("DELETE", "uploadId")] * 2:
        meddled[side].once(method, target, loss)
    s3 = connect(before.address)
    upload = Upload(s3).part(1)
    reply = s3.upload_part_copy(**upload.ids, PartNumber=2, CopySource=f"{BUCKET}/source")
    upload.etags[2] = reply["CopyPartResult"]["ETag"]
    assert upload.complete() == b"<1>0123456789"
    assert Upload(s3).part(1).abort() == 204
    assert monitor.finish() == []


def test_a_program_that_retries_for_itself_amid_many_losses(meddled):
    _, monitor, behind = meddled
    upload = Upload(connect(monitor.address, attempts=1), tiny=True)
    numbers = range(1, 41)
    for n in numbers:
        behind.once("PUT", "", lose_reply if n % 2 else lose_request)
        error_of(upload.part, n)
    for n in numbers:
        upload.part(n)
    behind.once("POST", "uploadId", lose_reply)
    error_of(upload.complete)
    assert upload.reaches_the_store()
    assert monitor.finish() == []


@pytest.mark.parametrize("loss", [lose_reply, lose_request])
def test_a_listing_settles_what_became_of_lost_parts(meddled, loss):
    _, monitor, behind = meddled
    upload = Upload(connect(monitor.address, attempts=1), tiny=True).part(1)
    for n in range(2, 14):
        behind.once("PUT", "", loss if n % 3 else lose_reply)
        error_of(upload.part, n)
    listed = upload.s3.list_parts(**upload.ids)["Parts"]
    assert upload.reaches_the_store([(part["PartNumber"], part["ETag"]) for part in listed])
    assert monitor.finish() == []


def fail_inside_200(call):
    call.begin_reply(200, [("content-type", "application/xml")])
    call.wfile.write(b'<?xml version="1.0" encoding="UTF-8"?>\n  \n')
    call.wfile.write(b"<Error><Code>InternalError</Code><Message>Try again.</Message></Error>")


def test_a_failure_inside_a_200_leaves_the_upload_open(meddled):
    _, monitor, behind = meddled
    upload = Upload(connect(monitor.address, attempts=1)).part(1)
    behind.once("PUT", "Number=3", fail_inside_200)
    copy = {"PartNumber": 3, "CopySource": f"{BUCKET}/source"}
    error_of(upload.s3.upload_part_copy, **upload.ids, **copy)
    behind.once("POST", "uploadId", fail_inside_200)
    assert error_of(upload.complete)["Error"]["Code"] == "InternalError"
    assert upload.part(2).complete() == b"<1><2>"
    assert monitor.finish() == []


def test_the_spaces_that_keep_a_slow_complete_alive_reach_the_client(meddled):
    _, monitor, behind = meddled
    upload, heard = Upload(connect(monitor.address)).part(1), threading.Event()

    def trickle(call):
        call.begin_reply(200, [])
        call.wfile.write(b" ")
        heard.wait(PATIENCE)
        call.wfile.write(call.forward()[2])

    behind.once("POST", "uploadId", trickle)
    part = f"<Part><PartNumber>1</PartNumber><ETag>{upload.etags[1]}</ETag></Part>"
    body = f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>".encode()
    request = Request(upload.url("complete_multipart_upload"), body, {"content-type": "text/xml"})
    with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE / 2) as reply:
        assert reply.read(1) == b" "
        heard.set()
        assert b"CompleteMultipartUploadResult" in reply.read()
    assert monitor.finish() == []


def test_abort_may_cross_parts(meddled):
    _, monitor, behind = meddled
    upload = Upload(connect(monitor.address, attempts=1))

    def store_and_then_abort(call):
        status, headers, _ = call.forward()
        upload.abort()
        call.begin_reply(status, headers)

    def send_a_part_first(call):
        upload.part(2)
        relay(call)

    behind.once("PUT", "Number=1", store_and_then_abort)
    behind.once("DELETE", "", send_a_part_first)
    assert set(upload.part(1).etags) == {1, 2}
    assert monitor.finish() == []


def omitted_part(upload):
    return lambda: upload.complete([(1, upload.etags[1])])


def one_part_twice_for_another(upload):
    return lambda: upload.complete([(1, upload.etags[1])] * 2)


def superseded_etag(upload):
    old = sorted(upload.etags.items())
    upload.part(2, b"newer")
    return lambda: upload.complete(old)


def part_after_complete(upload):
    upload.complete()
    return lambda: upload.part(2)


def part_after_abort(upload):
    upload.abort()
    return lambda: upload.part(2)


def copy_after_abort(upload):
    upload.abort()
    source = f"{BUCKET}/source"
    return lambda: upload.s3.upload_part_copy(**upload.ids, PartNumber=3, CopySource=source)


def complete_after_abort(upload):
    upload.abort()
    return upload.complete


MISUSES = pytest.mark.parametrize(
    ("misuse", "kind", "label", "reason"),
    [
        (omitted_part, "refinement", "complete", "size(etags)"),
        (one_part_twice_for_another, "refinement", "complete", "size(etags)"),
        (superseded_etag, "refinement", "complete", "p.etag"),
        (part_after_complete, "order", "part", "out of order"),
        (part_after_abort, "refinement", "part", "!isAborted"),
        (copy_after_abort, "refinement", "copy", "!isAborted"),
        (complete_after_abort, "refinement", "complete", "!isAborted"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)


@MISUSES
def test_misuse_is_refused_in_words_that_boto3_shows(
    misuse, kind, label, reason, store, start_monitor
):
    monitor = start_monitor(PROTOCOL, {"Store": store.address})
    error = error_of(misuse(Upload(connect(monitor.address)).part(1).part(2)))
    assert error["Error"]["Code"] == "ProtocolViolation"
    assert reason in error["Error"]["Message"]
    assert error["ResponseMetadata"]["RetryAttempts"] == 0
    assert monitor.finish() == [(kind, "Client", label)]


@MISUSES
def test_observed_misuse_is_reported_and_goes_on(misuse, kind, label, reason, store, start_monitor):
    def outcome(address):
        try:
            result = misuse(Upload(connect(address, attempts=1)).part(1).part(2))()
        except ClientError as error:
            return error.response["Error"]["Code"]
        return result if isinstance(result, bytes) else "accepted"

    monitor = start_monitor(PROTOCOL, {"Store": store.address}, "observe")
    assert outcome(monitor.address) == outcome(store.address)
    assert monitor.finish() == [(kind, "Client", label)]
    assert reason in monitor.records("violation")[0]["reason"]


def test_a_corrected_complete_passes(store, start_monitor):
    monitor = start_monitor(PROTOCOL, {"Store": store.address})
    upload = Upload(connect(monitor.address)).part(1).part(2)
    error_of(omitted_part(upload))
    assert error_of(content, upload.s3, upload.key)["Error"]["Code"] == "NoSuchKey"
    assert upload.complete() == b"<1><2>"
    assert monitor.finish() == [("refinement", "Client", "complete")]


def test_hundreds_of_parts_from_many_threads(store, monitor):
    upload, numbers = Upload(connect(monitor.address), tiny=True), range(1, 301)
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(upload.part, numbers))
    assert upload.reaches_the_store()
    assert monitor.finish() == []


def test_the_most_parts_that_s3_allows(tmp_path):
    lines = []

    def say(call, label, **payload):
        ends = ("Store", "Client") if label in ("created", "stored") else ("Client", "Store")
        message = {"from": ends[0], "to": ends[1], "label": label, "payload": payload}
        lines.append({"session": "u", "at": 0, "call": call, "retry": call, **message})

    say(0, "create")
    say(0, "created")
    for first in range(1, 10_001, 10):
        for n in range(first, first + 10):
            say(n, "part", n=n)
        for n in range(first, first + 10):
            say(n, "stored", etag=f"{n:032x}")
    parts = [{"n": n, "etag": f"{n:032x}"} for n in range(1, 10_001)]
    say(10_001, "complete", parts=parts[1:])
    say(10_002, "complete", parts=parts)
    trace = tmp_path / "trace.jsonl"
    trace.write_text("\n".join(map(json.dumps, lines)))
    (record,) = sessc("replay", PROTOCOL, "--role=Client", trace, expect=1).stdout.splitlines()
    assert "size(etags)" in record
