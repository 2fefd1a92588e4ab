// The library below needs this polyfill to be loaded first.
import "reflect-metadata";
import { KeyObject } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DEFAULT_HOSTS = [
  { type: "dns", value: "kube.test" },
  { type: "ip", value: "127.0.0.1" },
];

function readPrivateKey(file: string) {
  const der = x509.PemConverter.decodeFirst(readFileSync(file, "utf8"));
  return crypto.subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]);
}

/**
 * Writes NAME.key and NAME.crt in `folder`, and returns both as PEM. `issuer` names an earlier certificate in the same
 * folder, which signs the new one. Without an issuer, the certificate is self-signed.
 */
export async function certify(folder: string, name: string, { issuer = "", hosts = DEFAULT_HOSTS } = {}) {
  const keys = await crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer || name}`,
    publicKey: keys.publicKey,
    signingKey: issuer ? await readPrivateKey(join(folder, `${issuer}.key`)) : keys.privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.SubjectAlternativeNameExtension(hosts),
    ],
  });
  const cert = `${certificate.toString("pem")}\n`;
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" });
  writeFileSync(join(folder, `${name}.crt`), cert);
  writeFileSync(join(folder, `${name}.key`), key);
  return { cert, key };
}
