// Which roles a certificate may play, and who its holder then is.

import type { PeerCertificate } from "node:tls";

const SPIFFE = "spiffe://";

/** For each role, the names that a certificate needs one of. With none, any may play any role. */
export type Identities = Record<string, string | readonly string[]>;

function fits(pattern: string, name: string): boolean {
  if (pattern === "*") return true;
  if (pattern.startsWith(SPIFFE)) {
    const start = pattern.slice(0, -1);
    return pattern.endsWith("/*") ? name.startsWith(start) && name !== start : name === pattern;
  }
  const domain = pattern.toLowerCase().replace(/\.$/, "");
  return !name.startsWith(SPIFFE) && (domain.startsWith("*.") ? name.replace(/^[^.]*/, "*") : name) === domain;
}

/** The names that fit, which outlast a renewal. Undefined if the certificate may not play the role. */
export function ownerOf(certificate: PeerCertificate, role: string, identities: Identities): string | undefined {
  const granted = Object.entries(identities);
  const patterns = granted.length > 0 ? granted.filter(([own]) => own === role).flatMap(([, names]) => names) : ["*"];
  // Node quotes a name that has a comma, and escapes the comma.
  const entries = certificate.subjectaltname?.split(", ") ?? [];
  const named = (kind: string): string[] =>
    entries.filter((it) => it.startsWith(kind)).map((it) => it.slice(kind.length));
  const ids = named("URI:").filter((uri) => uri.startsWith(SPIFFE));
  const dns = [...new Set(named("DNS:").map((name) => name.toLowerCase()))].sort();
  // SPIFFE allows one id, and a certificate with more has none.
  for (const names of [ids.length === 1 ? ids : [], dns]) {
    const fitting = names.filter((name) => patterns.some((pattern) => fits(pattern, name)));
    if (fitting.length > 0) return fitting.join(", ");
  }
  return patterns.includes("*") ? `subject ${JSON.stringify(certificate.subject)}` : undefined;
}
