"""The plain proxies that sessc is compared with. Each has one thread, and checks nothing."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# Upstreams, by the address to listen on.
Routes = Mapping[str, str]
# Writes a configuration into the folder, for HTTP/2 or else HTTP/1.1, and gives the command.
Peer = Callable[[Path, Routes, bool], list[str]]


def haproxy(folder: Path, routes: Routes, http2: bool) -> list[str]:
    text = """
        global
          nbthread 1
          maxconn 1000
        defaults
          mode http
          timeout connect 5s
          timeout client 300s
          timeout server 300s
    """
    proto = "proto h2" if http2 else ""
    for number, (listen, upstream) in enumerate(routes.items()):
        text += f"""
        listen route{number}
          bind {listen} {proto}
          http-reuse always
          server upstream {upstream} {proto}
        """
    (folder / "haproxy.cfg").write_text(text + "\n")
    return ["haproxy", "-db", "-f", "haproxy.cfg"]


def nginx(folder: Path, routes: Routes, http2: bool) -> list[str]:
    text = """
        daemon off; master_process off; pid nginx.pid; error_log stderr warn;
        events { worker_connections 4096; }
        http {
          access_log off; keepalive_requests 100000000; client_max_body_size 0;
          proxy_http_version 1.1; proxy_set_header Connection "";
    """
    for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]:
        text += f"{kind}_temp_path t;\n"
    version, passing = ("http2", "grpc_pass grpc") if http2 else ("", "proxy_pass http")
    for number, (listen, upstream) in enumerate(routes.items()):
        text += f"""
          upstream route{number} {{
            server {upstream}; keepalive 256; keepalive_requests 100000000;
          }}
          server {{ listen {listen} {version}; location / {{ {passing}://route{number}; }} }}
        """
    (folder / "nginx.conf").write_text(text + "}\n")
    return ["nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]


def envoy(folder: Path, routes: Routes, http2: bool) -> list[str]:
    def typed(name: str, **fields: Any) -> dict[str, Any]:
        return {"@type": f"type.googleapis.com/envoy.extensions.{name}", **fields}

    def socket(address: str) -> dict[str, Any]:
        host, port = address.split(":")
        return {"address": {"socket_address": {"address": host, "port_value": int(port)}}}

    version: dict[str, Any] = {"http2_protocol_options" if http2 else "http_protocol_options": {}}
    options = "upstreams.http.v3.HttpProtocolOptions"
    router = typed("filters.http.router.v3.Router", dynamic_stats=False)
    listeners, clusters = [], []
    for number, (listen, upstream) in enumerate(routes.items()):
        name = f"route{number}"
        route = {"match": {"prefix": "/"}, "route": {"cluster": name, "timeout": "0s"}}
        manager = typed(
            "filters.network.http_connection_manager.v3.HttpConnectionManager",
            stat_prefix=name,
            generate_request_id=False,
            route_config={"virtual_hosts": [{"name": name, "domains": ["*"], "routes": [route]}]},
            http_filters=[{"name": "router", "typed_config": router}],
        )
        chain = {"filters": [{"name": "http", "typed_config": manager}]}
        listeners.append({**socket(listen), "filter_chains": [chain]})
        endpoints = [{"lb_endpoints": [{"endpoint": socket(upstream)}]}]
        clusters.append(
            {
                "name": name,
                "load_assignment": {"cluster_name": name, "endpoints": endpoints},
                "typed_extension_protocol_options": {
                    f"envoy.extensions.{options}": typed(options, explicit_http_config=version)
                },
            }
        )
    config = {
        "stats_config": {"stats_matcher": {"reject_all": True}},
        "static_resources": {"listeners": listeners, "clusters": clusters},
    }
    (folder / "envoy.json").write_text(json.dumps(config))
    return ["envoy", "-c", "envoy.json", "--concurrency", "1", "--disable-hot-restart"]


def installed() -> dict[str, Peer]:
    peers: dict[str, Peer] = {"HAProxy": haproxy, "nginx": nginx}
    if shutil.which("envoy"):
        peers["Envoy"] = envoy
    return peers
