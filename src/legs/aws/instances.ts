import type { Attempt } from '../../dial/attempt.ts';
import { invalidSetting } from '../../model/setting.ts';
import { printable } from '../../system/printable.ts';
import { EC2_INSTANCE_ID } from './attributes.ts';
import type { AwsClient } from './client.ts';
import { describe, type Filter, itemsOf } from './ec2.ts';
import { fieldsOf, stringOrEmpty } from '../cloud/json.ts';
import { AwsRefused, noInstance } from './problems.ts';
import type { AwsSpec } from './spec.ts';

export interface Ec2Instance {
  readonly id: string;
  readonly address: string;
  readonly subnetId: string;
  readonly vpcId: string;
  readonly isRunning: boolean;
}

/** One that is down counts too, or a tunnel would go to another VPC for as long as it is. */
const EXISTING_STATES = ['pending', 'running', 'stopping', 'stopped'];
const MOST_NAMED = 10;

/** Finds the running instance that a block names. */
export class InstanceFinder {
  readonly #spec: AwsSpec;
  readonly #client: AwsClient;
  /** The instances that could not be reached, the longest ago first. */
  readonly #failed = new Set<string>();
  /** The first that was found. Its VPC is the only one to fail over in, even once it is gone. */
  #first: Ec2Instance | undefined;

  constructor(spec: AwsSpec, client: AwsClient) {
    this.#spec = spec;
    this.#client = client;
  }

  /** Makes no call if the block has the id, so that no permission is needed. */
  async findId(attempt: Attempt): Promise<string> {
    const { instance } = this.#spec;
    return 'id' in instance ? instance.id : (await this.find(attempt)).id;
  }

  /** Of several, the oldest, which is the likeliest to have booted and is the same for every run. */
  async find(attempt: Attempt): Promise<Ec2Instance> {
    const failed = [...this.#failed];
    const existing = await this.#existing(attempt);
    this.#demandOneVpc(existing);
    this.#first ??= existing[0];
    const running = existing.filter(({ isRunning }) => isRunning);
    const [best] = running.sort((one, other) => failed.indexOf(one.id) - failed.indexOf(other.id));
    if (best) return best;
    const { block, instance } = this.#spec;
    const where = `in ${this.#client.region}, in the account of ${await this.#client.caller(attempt)}`;
    const remedy = 'Check the region and the account, and that the instance is running.';
    if ('id' in instance)
      throw noInstance(block, 'instance_id', `${instance.id} is not running ${where}.`, remedy);
    const tags = instance.tags.map((tag) => tag.join('=')).join(', ');
    throw noInstance(
      block,
      'instance_tags',
      `No instance with the tags ${tags} is running ${where}.`,
      remedy,
    );
  }

  /** Another instance with the same tags is tried first from now on. */
  noteFailure(id: string): void {
    this.#failed.delete(id);
    this.#failed.add(id);
  }

  /** The same private address is another machine in each VPC. */
  #demandOneVpc(existing: readonly Ec2Instance[]): void {
    const gone = this.#first && !existing.some(({ id }) => id === this.#first?.id) ? [this.#first] : [];
    const all = [...gone, ...existing];
    const oneOfEach = [...new Map(all.toReversed().map((one) => [one.vpcId, one])).values()];
    if (oneOfEach.length < 2) return;
    const noteOn = (one: Ec2Instance): string =>
      gone.includes(one) ? ' (found earlier)' : one.isRunning ? '' : ' (not running)';
    const names = [...new Set([...oneOfEach.reverse(), ...all])]
      .slice(0, MOST_NAMED)
      .map((one) => `${one.id} in ${printable(one.vpcId, 40)}${noteOn(one)}`);
    throw invalidSetting(
      [this.#spec.block, 'instance_tags'],
      `The tags match instances in ${oneOfEach.length} VPCs: ${names.join(', ')}${all.length > MOST_NAMED ? ', and more' : ''}.`,
      `Add a tag that only one VPC's instances have, or set \`instance_id\`.${gone.length > 0 ? ' If the instance has moved for good, run again, after `jumphost close` if `linger` is set.' : ''}`,
    );
  }

  async #existing(attempt: Attempt): Promise<Ec2Instance[]> {
    const { instance } = this.#spec;
    const tags = 'tags' in instance ? instance.tags : [];
    const call = {
      name: 'DescribeInstances',
      set: 'reservationSet',
      input: 'id' in instance ? { 'InstanceId.1': instance.id } : undefined,
      filters: [
        ['instance-state-name', ...EXISTING_STATES],
        ...tags.map(([key, value]): Filter => [`tag:${key}`, value]),
      ],
    } as const;
    const reservations = await describe(this.#client, call, attempt).catch((error: unknown) => {
      // EC2 may not know an instance for a moment after it was made.
      if (error instanceof AwsRefused && error.refusal.code === 'InvalidInstanceID.NotFound') return [];
      throw error;
    });
    const ageOf = (item: unknown): string =>
      stringOrEmpty(fieldsOf(item).launchTime) + stringOrEmpty(fieldsOf(item).instanceId);
    return reservations
      .flatMap(({ instancesSet }) => itemsOf(instancesSet))
      .sort((one, other) => (ageOf(one) < ageOf(other) ? -1 : 1))
      .map((item) => ({
        id: stringOrEmpty(item.instanceId),
        address: stringOrEmpty(item.privateIpAddress ?? item.ipv6Address),
        subnetId: stringOrEmpty(item.subnetId),
        vpcId: stringOrEmpty(item.vpcId),
        isRunning: fieldsOf(item.instanceState).name === 'running',
      }))
      .filter(({ id }) => EC2_INSTANCE_ID.test(id));
  }
}
