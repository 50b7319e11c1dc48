import { setTimeout as sleep } from 'node:timers/promises';
import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { FarEnd, Link, Stream } from '../../dial/link.ts';
import { formatTarget, type Target } from '../../model/address.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { batchWrites } from '../../net/batch-writes.ts';
import { UpgradeRefused } from '../../net/websocket.ts';
import { quoted } from '../../system/redact.ts';
import { destroyWhenSilent } from '../cloud/half-close.ts';
import { objectIn, stringOrEmpty } from '../cloud/json.ts';
import { portOnMachine } from '../cloud/one-machine.ts';
import { WebSocketStream } from '../cloud/websocket-stream.ts';
import type { AzureClient } from './client.ts';
import { azureRefused } from './problems.ts';
import { type AzureTarget, findTarget } from './resources.ts';
import { BastionSessions } from './sessions.ts';
import { type AzureBastionSpec, BLOCK, isCluster } from './spec.ts';

/** What the Azure CLI sends at most. Whether Bastion takes more is not known. */
const MESSAGE_BYTES = 4096;
const PORTS_OF_ADDRESSES = [22, 3389];
/**
 * Bastion never says that the target has accepted, and may break a WebSocket off right after opening it. So a new one
 * must stay open for a moment, or bring a byte: for a check this long, and for a connection as long as it took to open.
 */
const PROBATION_MS = { check: 1000, connectionAtMost: 200 };

class BastionStream extends WebSocketStream {
  override _final(done: () => void): void {
    destroyWhenSilent(this, () => this.receivedBytes);
    done();
  }
}

/** Each connection is a session and a WebSocket of its own. */
export class BastionLink implements Link {
  readonly name: string;
  readonly farEnd: FarEnd;
  readonly #spec: AzureBastionSpec;
  readonly #client: AzureClient;
  readonly #sessions: BastionSessions;
  /** Each ends one connection and its session. */
  readonly #enders = new Set<() => void>();
  #target: AzureTarget;
  #isClosed = false;

  constructor(
    spec: AzureBastionSpec,
    context: LegContext,
    client: AzureClient,
    target: AzureTarget,
    farEnd: FarEnd,
  ) {
    this.name = context.hop;
    this.farEnd = farEnd;
    this.#spec = spec;
    this.#client = client;
    this.#target = target;
    this.#sessions = new BastionSessions(client, context);
  }

  async prepare(target: Target, attempt: Attempt): Promise<void> {
    await this.#tryTwice(attempt, () =>
      this.#sessions.create(this.#target, this.#portOf(target), Promise.resolve(), attempt),
    );
  }

  async check(target: Target, attempt: Attempt): Promise<void> {
    (
      await this.#tryTwice(attempt, () => this.#open(this.#portOf(target), attempt, PROBATION_MS.check))
    ).destroy();
  }

  async connect(target: Target, attempt: Attempt): Promise<Stream> {
    return batchWrites(await this.#tryTwice(attempt, () => this.#open(this.#portOf(target), attempt)));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const end of this.#enders) end();
    await this.#sessions.allDeleted();
  }

  /** A new session often works where the first did not. And the run may have stopped or replaced the bastion or its target. */
  async #tryTwice<Result>(attempt: Attempt, work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      if (attempt.ended.aborted || !(error instanceof JumphostError)) throw error;
      this.#target = await findTarget(this.#client, this.#spec, attempt);
      this.#refuseIfClosed();
      return work();
    }
  }

  /** Nobody would wait for the deletion of a later session. */
  #refuseIfClosed(): void {
    if (!this.#isClosed) return;
    throw new JumphostError({
      code: 'connection-lost',
      stage: 'forward',
      cause: 'The route through the bastion was closed while the connection opened.',
      remedy: 'Try again.',
      transient: true,
    });
  }

  #portOf(wanted: Target): number {
    const [spec, target] = [this.#spec, this.#target];
    const refusal = (cause: string, remedy: string): JumphostError =>
      new JumphostError({
        code: 'invalid-setting',
        stage: 'forward',
        tunnelSetting: 'target',
        cause,
        remedy,
      });
    let port: number;
    try {
      // SSH's hop may have any name.
      port = spec.isCarrier && 'host' in wanted ? wanted.port : portOnMachine(wanted, BLOCK, target.names);
    } catch (error) {
      if (!isCluster(target.form.resourceId)) throw error;
      throw refusal(
        `The cluster of \`target_id\` is ${target.names[0]}, and the target is ${formatTarget(wanted)}.`,
        "Give that cluster's own URL. For any other host, use `jumphost_ssh` with a VM in `target_id`.",
      );
    }
    if (!('ip' in spec.target) || PORTS_OF_ADDRESSES.includes(port)) return port;
    throw refusal(
      `With \`target_ip\`, Azure Bastion allows only the ports 22 and 3389, and not ${port}.`,
      'Name the VM in `target_id`. For a service that is no VM, use `jumphost_ssh` through one.',
    );
  }

  async #open(port: number, attempt: Attempt, probationMs?: number): Promise<BastionStream> {
    const [target, host] = [this.#target, this.#target.bastionHost];
    let endSession = (): void => undefined;
    const isOver = new Promise<void>((resolve) => (endSession = resolve));
    const secrets: string[] = [];
    let stream: BastionStream | undefined;
    const end = (): void => {
      this.#enders.delete(end);
      stream?.abort();
      endSession();
    };
    this.#enders.add(end);
    try {
      const { authToken, websocketToken, nodeId } = await this.#sessions.create(
        target,
        port,
        isOver,
        attempt,
      );
      this.#refuseIfClosed();
      secrets.push(authToken, websocketToken);
      const url = new URL(
        `wss://${host}/webtunnelv2/${websocketToken}?X-Node-Id=${encodeURIComponent(nodeId)}`,
      );
      const startedAt = performance.now();
      const socket = await this.#client.transport.webSocket(
        url,
        { maxMessageBytes: LIMITS.cloudAnswerBytes },
        attempt,
      );
      const unreachable = (what: string): Problem => this.#unreachable(port, what);
      stream = new BastionStream(socket, {
        peer: 'bastion',
        messageBytes: MESSAGE_BYTES,
        secrets,
        whyLost: 'It drops connections when it is scaled or maintained.',
        unreachable,
      });
      stream.once('close', end);

      const ms = probationMs ?? Math.min(performance.now() - startedAt, PROBATION_MS.connectionAtMost);
      attempt.waitFor(() => unreachable('got no answer in time'));
      const failure = await attempt.until(Promise.race([stream.firstByte, sleep(ms, undefined)]));
      if (failure) throw new JumphostError(failure);
      return stream;
    } catch (error) {
      end();
      if (!(error instanceof UpgradeRefused)) throw error;
      const words = quoted(stringOrEmpty(objectIn(error.body).message), secrets) || `status ${error.status}`;
      const remedy =
        'Check that no proxy on the way forbids WebSockets, and that the bastion is not being changed.';
      // Now and then Bastion leaves a header out of its 101, which is a fault of its own like any 5xx.
      const status = error.status === 101 ? 502 : error.status;
      throw azureRefused('bastion_id', `${host} refused the WebSocket: ${words}.`, remedy, status);
    }
  }

  #unreachable(port: number, what: string): Problem {
    return {
      ...(this.#spec.isCarrier
        ? { code: 'unreachable', stage: 'connect' }
        : { code: 'target-unreachable', stage: 'forward', tunnelSetting: 'target' }),
      cause: `Asked for port ${port} of ${this.#target.names[0]}, the bastion ${what}.`,
      remedy:
        "Check that a server listens there on the network's address, and that the network security groups let " +
        'AzureBastionSubnet reach that port. If it is still booting, raise connect_timeout.',
      transient: true,
    };
  }
}
