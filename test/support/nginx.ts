import type { Container, PodSpec } from "../../core/model/pod";
import { isDownloaded, NGINX } from "../../scripts/lab/debian-image";
import { isRoot } from "../../scripts/tool";
import { testNeeding } from "./needs";
import { pod } from "./pods";

export const hasNginx = isRoot() && isDownloaded(NGINX);

/** A test of Services' addresses. Give its engine the image with `importDebianImage(host, NGINX)`. */
export const nginxTest = testNeeding("root on Debian or Ubuntu", hasNginx);

/**
 * Debian's nginx, which drops its connections at once on TERM. It answers `answer` over HTTP on 8080 and 9090 and over
 * UDP on 5353, and `/client` gives the client's address. It is ready while /tmp/down does not exist.
 */
export function nginx(answer: string, more: Partial<Container> = {}): Container {
  const config = `
    load_module /usr/lib/nginx/modules/ngx_stream_module.so;
    daemon off; master_process off; error_log stderr; user root; events {}
    stream { server { listen 5353 udp; return "${answer}"; } }
    http {
      access_log off;
      server {
        listen 8080; listen 9090;
        location / { return 200 "${answer}"; }
        location /client { return 200 $remote_addr; }
        location /ready { if (-f /tmp/down) { return 503; } return 200; }
      }
    }`;
  return {
    name: "main",
    image: NGINX.reference,
    command: ["sh", "-c", 'echo "$0" >/tmp/nginx.conf; exec nginx -c /tmp/nginx.conf', config],
    ports: [
      { name: "http", containerPort: 8080 },
      { name: "dns", containerPort: 5353, protocol: "UDP" },
    ],
    readinessProbe: {
      httpGet: { port: 8080, path: "/ready" },
      initialDelaySeconds: 0,
      periodSeconds: 1,
      failureThreshold: 1,
    },
    ...more,
  };
}

/** Answers with its name. */
export function nginxPod(name: string, app: string, spec: Partial<PodSpec> = {}) {
  return pod(name, { containers: [nginx(name)], ...spec }, { labels: { app } });
}
