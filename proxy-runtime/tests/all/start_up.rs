//! Options, and what can be wrong with them.

use crate::peers::grpc::*;
use crate::peers::text::Listener;
use crate::proxy::{Running, SHOP, compile};

const TWO_CALLEES: &str = r#"
use timing;
global protocol P(role C, role A, role B) { open() from C to A; buy() from C to B LIMIT; }
wire Rpc: grpc "shop.proto" {
  session = header["x-session"];
  open = request Shop.Open;
  buy = request Shop.Buy;
}
link C, A over Rpc;
link C, B over Rpc;"#;

async fn error(source: &str, line: &str) -> String {
    let error = Running::with(compile(source, "C"), line)
        .await
        .err()
        .expect(line);
    assert!(!error.contains('\n'), "{error}");
    error
}

#[tokio::test]
async fn a_busy_port_or_store_is_an_error_of_one_line() {
    let taken = Listener::new().await;
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    let line = |listen: &str| {
        format!(
            "--listen {listen} --upstream 127.0.0.1:1 --state {}",
            state.display()
        )
    };
    let busy = error(SHOP, &line(&taken.address.to_string())).await;
    assert!(
        busy.starts_with(&format!("cannot listen on {}", taken.address)),
        "{busy}"
    );
    assert!(!state.exists());

    let _first = Running::with(compile(SHOP, "C"), &line("127.0.0.1:0"))
        .await
        .unwrap();
    assert!(
        error(SHOP, &line("127.0.0.1:0"))
            .await
            .contains("another proxy")
    );
}

#[tokio::test]
async fn wrong_options_name_their_cause() {
    let route = "--route S=127.0.0.1:0,127.0.0.1:1";
    for (line, cause) in [
        (
            "--listen 127.0.0.1:0".into(),
            "both --listen and --upstream",
        ),
        (
            "--route X=127.0.0.1:0,127.0.0.1:1".into(),
            "`X`, and calls go only to S",
        ),
        (format!("{route} {route}"), "S has two routes"),
        (
            "--route S=127.0.0.1:1,127.0.0.1:1".into(),
            "its own upstream",
        ),
        (format!("{route} --mode bye=observe"), "`bye`"),
        (
            format!("{route} --max-buffered 1KiB"),
            "less than --max-message-size",
        ),
        (format!("{route} --config missing.toml"), "missing.toml: "),
    ] {
        let error = error(SHOP, &format!("--state memory {line}")).await;
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[tokio::test]
async fn a_route_may_be_left_out_only_if_no_false_alarm_can_come_of_it() {
    let (patient, timed) = (
        TWO_CALLEES.replace("LIMIT", ""),
        TWO_CALLEES.replace("LIMIT", "within 5s"),
    );
    let only = |callee| format!("--state memory --route {callee}=127.0.0.1:0,127.0.0.1:1");
    assert!(
        Running::with(compile(&patient, "C"), &only("A"))
            .await
            .is_ok()
    );
    assert!(
        error(&patient, &only("B"))
            .await
            .starts_with("add --route A=")
    );
    assert!(
        error(&timed, &only("A"))
            .await
            .starts_with("add --route B=")
    );
    let short = "--state memory --listen 127.0.0.1:0 --upstream 127.0.0.1:1";
    assert!(error(&patient, short).await.ends_with("for each of A, B"));
}

#[tokio::test]
async fn a_file_sets_what_the_flags_do_not() {
    let mut server = Server::new().await;
    server.echo();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("proxy.toml");
    let text = format!(
        "\u{feff}route = [\"S=127.0.0.1:0,{}\"]\r\nmode = [\"observe\", \"buy=observe\"]\r\n\
         state = \"kept\"\r\nworkers = 2\r\nmax_message_size = \"1MiB\"\r\nrecord-values = true\r\n",
        server.address
    );
    std::fs::write(&file, text).unwrap();
    let line = format!("--config {} --mode buy=enforce", file.display());
    let proxy = Running::with(compile(SHOP, "C"), &line).await.unwrap();
    let client = Client::connect(proxy.address).await;
    assert_eq!(client.call("Open", "a", item(0)).await.verdict(), OK);
    assert_eq!(
        client.call("Buy", "a", item(9)).await.verdict(),
        BAD_REQUEST
    );
    assert!(folder.path().join("kept").is_dir());

    for (text, cause) in [
        ("wokers = 2", "there is no option `wokers`"),
        ("\nidle = 5m", "line 2: "),
        ("idle = 5", "`idle`: "),
        ("workers = 0", "`workers`: "),
        ("workers = [1, 2]", "`workers` takes one value"),
        ("record-values = \"perhaps\"", "`record-values`: "),
        ("[route]\nS = 1", "`route` is a table"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = error(SHOP, &line).await;
        assert!(
            error.contains(&format!("proxy.toml: {cause}")),
            "{text}: {error}"
        );
    }
}
