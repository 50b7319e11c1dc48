import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { strToU8, zipSync } from 'fflate';
import protobuf from 'protobufjs/minimal.js';
import { LIMITS } from '../../../src/model/limits.ts';
import { UNKNOWN } from '../../../src/model/schema.ts';
import { decodePrivateData } from '../../../src/provider/resume/private-data.ts';
import { matcherOf, recordOf, settingsFromRecord } from '../../../src/provider/resume/record.ts';
import { resumablesOf } from '../../../src/provider/saved-plan/resumables.ts';
import { readSavedPlan } from '../../../src/provider/saved-plan/saved-plan.ts';
import { scratchFolder } from '../../support/cleanup.ts';

describe('the resume record', () => {
  const written = {
    hostname: 'bastion',
    username: null,
    use_agent: false,
    password: 'SECRET',
    private_key: 'SECRET',
    passphrase: '',
    via: [{ hostname: 'outer', private_key: 'SECRET' }],
  };

  test('holds no secret, command, proxy or setting that is added later', () => {
    const more = {
      proxy_url: 'SECRET',
      proxy_command: ['SECRET'],
      command_env: { A: 'SECRET' },
      future: 'SECRET',
    };
    expect(JSON.stringify(recordOf({ ...written, ...more }))).not.toContain('SECRET');
  });

  test('is read as the first release stored it', () => {
    const stored =
      '{"record":{"version":1,"settings":{"hostname":"bastion","use_agent":false,"via":[{"hostname":"outer"}]},' +
      '"omitted":["password","private_key","via.0.private_key"]}}';
    const { record } = decodePrivateData(stored);
    expect(matcherOf(recordOf(written), [record])(record)).toBe(true);
    expect(matcherOf(recordOf({ ...written, password: null }), [record])(record)).toBe(false);
    expect(matcherOf(recordOf({ ...written, username: 'other' }), [record])(record)).toBe(false);
    expect(decodePrivateData(stored.replace('"version":1', '"version":2')).record).toBeUndefined();
  });

  test('borrows known keys from an unknown provider block, but never a password', () => {
    const draft = { ...written, hostname: UNKNOWN, private_key: UNKNOWN };
    expect(settingsFromRecord(recordOf(written), draft)).toEqual({
      hostname: 'bastion',
      use_agent: false,
      via: [{ hostname: 'outer', private_key: 'SECRET' }],
    });
  });

  test('gives no route without its proxy', () => {
    const record = recordOf({ hostname: 'bastion', proxy_command: ['ssm', 'i-1'] });
    expect(settingsFromRecord(record, { proxy_command: ['ssm', UNKNOWN] })).toBeUndefined();
  });
});

describe('the reader of saved plans', () => {
  const provider = 'provider["terraform.local/local/jumphost"].blue';
  const state = (resources) => strToU8(JSON.stringify({ version: 4, resources }));
  const read = (bytes) => {
    const file = join(scratchFolder(), 'plan');
    writeFileSync(file, bytes);
    return readSavedPlan(file);
  };
  const change = (fields) => {
    const writer = protobuf.Writer.create()
      .uint32((3 << 3) | 2)
      .fork();
    for (const [number, text] of Object.entries(fields)) writer.uint32((number << 3) | 2).string(text);
    return writer.ldelim().finish();
  };

  test("takes private data from this provider's changes only", () => {
    const tfplan = Buffer.concat([
      change({ 8: provider, 11: '{"releasesId":"in a value"}', 10: '{"releasesId":"ours"}' }),
      change({ 8: 'provider["registry.example/other/null"]', 10: '{"releasesId":"theirs"}' }),
    ]);
    expect(read(zipSync({ tfstate: state([]), tfplan })).changes.map(({ releasesId }) => releasesId)).toEqual(
      ['ours', undefined],
    );
  });

  test('an entry that makes no sense costs that entry alone', () => {
    const ssh = { mode: 'data', type: 'jumphost_ssh', provider };
    const attributes = { id: 'x', port: 1, local_port: 2, bastion: { hostname: 'bastion' } };
    const tfstate = state([
      null,
      { mode: 'managed', type: 'null_resource', name: 'no provider', instances: 7 },
      { ...ssh, name: 'flat', instances: [{ attributes_flat: { id: 'x' } }] },
      { ...ssh, name: 'later', type: 'jumphost_later', instances: [{ attributes }] },
      { ...ssh, name: 'lent', mode: 'ephemeral', instances: [{}] },
      {
        ...ssh,
        module: 'module.m["a"]',
        name: 'each',
        provider: undefined,
        instances: [
          { index_key: 0, provider: `${provider}["a"]`, attributes },
          { index_key: 'b', provider: `${provider}["b"]`, attributes: { ...attributes, port: [] } },
        ],
      },
    ]);
    const tfplan = Buffer.concat([change({ 9: '\x0f' }), change({ 8: provider, 13: 'jumphost_ssh.a' })]);
    const plan = read(zipSync({ tfstate, tfplan }));
    const { resumables, skipped } = resumablesOf(plan);

    expect(resumables.map(({ saved }) => saved.address)).toEqual(['module.m["a"].data.jumphost_ssh.each[0]']);
    expect(skipped).toEqual([
      'data.jumphost_ssh.flat',
      'data.jumphost_later.later',
      'module.m["a"].data.jumphost_ssh.each["b"]',
    ]);
    expect(plan).toMatchObject({ changes: [{ address: 'jumphost_ssh.a' }], unreadableChanges: 1 });
  });

  test('refuses a member that claims to be huge, before unpacking it', () => {
    const zip = Buffer.from(zipSync({ tfstate: randomBytes(600_000), tfplan: new Uint8Array() }));
    zip.writeUInt32LE(LIMITS.planMemberBytes + 1, zip.indexOf('PK\x01\x02') + 24);
    expect(read(zip).problem.cause).toMatch(/tfstate is over the limit/);
  });

  test('does not quote a state that it cannot parse', () => {
    const { problem } = read(zipSync({ tfstate: strToU8('SECRET'), tfplan: new Uint8Array() }));
    expect(problem.cause).toContain('not JSON');
    expect(problem.cause).not.toContain('SECRET');
  });

  test('any damage gives a result or a warning', () => {
    const instances = [{ attributes: { id: 'x' }, private: btoa('{}') }];
    const tfstate = state([{ mode: 'managed', type: 'jumphost_ssh', name: 'a', provider, instances }]);
    const whole = zipSync(
      { tfstate, tfplan: change({ 8: provider, 10: '{}' }) },
      { level: 0, mtime: '2020-01-01' },
    );
    expect(read(whole).tunnels).toMatchObject([{ address: 'jumphost_ssh.a', provider }]);
    fc.assert(
      fc.property(fc.nat(whole.length - 1), fc.nat(255), (position, byte) => {
        const { problem, tunnels } = read(whole.with(position, byte));
        if (problem) expect([problem.code, tunnels]).toEqual(['plan-unreadable', []]);
        else expect(tunnels.length).toBeLessThanOrEqual(1);
      }),
      { seed: 1, numRuns: 200 },
    );
  });
});
