import { createCipheriv, createDecipheriv } from "node:crypto";
import { sha256 } from "./json";

/** `key` is a SHA-256 in hexadecimal. Equal text gives equal bytes, so that a record only changes with its content. */
export function seal(text: string, key: string): string {
  const nonce = Buffer.from(sha256(key + text), "hex").subarray(0, 12);
  const cipher = createCipheriv("aes-256-gcm", Buffer.from(key, "hex"), nonce);
  const body = Buffer.concat([cipher.update(text), cipher.final()]);
  return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("hex");
}

/** Empty for what another key has sealed. */
export function unseal(sealed: string, key: string): string {
  try {
    const bytes = Buffer.from(sealed, "hex");
    const cipher = createDecipheriv("aes-256-gcm", Buffer.from(key, "hex"), bytes.subarray(0, 12));
    return Buffer.concat([
      cipher.setAuthTag(bytes.subarray(12, 28)).update(bytes.subarray(28)),
      cipher.final(),
    ]).toString();
  } catch {
    return "";
  }
}
