import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { FarEnd, Link } from '../../dial/link.ts';
import { type LoginKey, newEd25519Key } from '../cloud/login-key.ts';
import { AwsClient } from './client.ts';
import { InstanceFinder } from './instances.ts';
import { AwsRefused, noInstance } from './problems.ts';
import type { AwsSpec } from './spec.ts';

/** What an AWS leg keeps from one dial to the next. */
export class Account {
  readonly client: AwsClient;
  readonly instances: InstanceFinder;
  readonly #spec: AwsSpec;
  readonly #key: LoginKey | undefined;

  private constructor(spec: AwsSpec, client: AwsClient) {
    this.client = client;
    this.instances = new InstanceFinder(spec, client);
    this.#spec = spec;
    this.#key = spec.sendKey ? newEd25519Key() : undefined;
  }

  /** Gives the function that starts each dial: it has found credentials by the time it returns. */
  static opener(spec: AwsSpec, context: LegContext): (below: Link, attempt: Attempt) => Promise<Account> {
    let account: Account | undefined;
    return async (below, attempt) => {
      account ??= new Account(spec, await attempt.until(AwsClient.create(spec, below, context)));
      const { client } = account;
      attempt.passed('login', `credentials from ${await client.caller(attempt)}, in ${client.region}`);
      return account;
    };
  }

  /** What the SSH hop above needs to know of the instance. */
  farEnd(instanceId: string): FarEnd {
    const { instance, hostname } = this.#spec;
    const key = this.#key;
    return {
      naming: 'tags' in instance ? { placeholder: hostname, found: instanceId } : undefined,
      key: key && {
        text: key.text,
        authorize: (username, attempt) => this.#push(instanceId, username, key.publicKey, attempt),
      },
    };
  }

  async #push(instanceId: string, username: string, publicKey: string, attempt: Attempt): Promise<void> {
    const input = { InstanceId: instanceId, InstanceOSUser: username, SSHPublicKey: publicKey };
    try {
      await this.client.call('ec2-instance-connect', 'SendSSHPublicKey', input, attempt);
    } catch (error) {
      const notYet = /^EC2Instance(NotFound|StateInvalid|Unavailable)/;
      if (!(error instanceof AwsRefused) || !notYet.test(error.refusal.code)) throw error;
      throw noInstance(
        this.#spec.block,
        'send_key',
        error.problem.cause,
        'Check that the instance is running.',
      );
    }
  }
}
