import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { toolPath } from "../toolchain/tools";
import { filesBelow, type Haystacks } from "./leaks";
import { type Running, start } from "./run";

const LISTENING = /http:\/\/127\.0\.0\.1:\d+/;

/** A bucket in rclone's S3 server, on loopback. Its objects are the files in `directory`. */
export class Bucket {
  private constructor(
    readonly directory: string,
    private readonly server: Running,
    /** What logs the CLI in. It leaves the AWS SDK nothing to look up elsewhere. */
    readonly env: NodeJS.ProcessEnv,
    /** Makes it `bucket:state` for rclone. */
    readonly remote: Record<string, string>,
  ) {}

  static async start(): Promise<Bucket> {
    const root = mkdtempSync(path.join(tmpdir(), "talos-stack-test-"));
    mkdirSync(path.join(root, "state"));
    const [id, key] = ["tests", randomUUID()];
    // Tests write objects as files, so the cache is brief. With none at all, rclone's timers take a whole core.
    const flags = ["--addr=127.0.0.1:0", `--auth-key=${id},${key}`, "--dir-cache-time=50ms", "--config=/dev/null"];
    const server = start(toolPath("rclone"), ["serve", "s3", root, ...flags]);
    await server.printed(LISTENING);
    const [endpoint] = LISTENING.exec(server.output())!;
    return new Bucket(
      path.join(root, "state"),
      server,
      {
        PULUMI_BACKEND_URL: `s3://state?endpoint=${endpoint}&use_path_style=true&region=us-east-1`,
        AWS_ACCESS_KEY_ID: id,
        AWS_SECRET_ACCESS_KEY: key,
        AWS_EC2_METADATA_DISABLED: "true",
        AWS_CONFIG_FILE: "/dev/null",
        AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
      },
      {
        TALOS_STACK_RCLONE: toolPath("rclone"),
        RCLONE_CONFIG: "/dev/null",
        RCLONE_CONFIG_BUCKET_TYPE: "s3",
        RCLONE_CONFIG_BUCKET_PROVIDER: "Rclone",
        RCLONE_CONFIG_BUCKET_ENDPOINT: endpoint,
        RCLONE_CONFIG_BUCKET_ACCESS_KEY_ID: id,
        RCLONE_CONFIG_BUCKET_SECRET_ACCESS_KEY: key,
      },
    );
  }

  stored(): Haystacks {
    return filesBelow(this.directory);
  }

  async stop(): Promise<void> {
    await this.server.kill();
    rmSync(path.dirname(this.directory), { recursive: true, force: true });
  }
}
