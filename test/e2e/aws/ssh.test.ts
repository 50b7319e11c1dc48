import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { actionsInGuide, awsBlock, INSTANCE, sessionsEnded, startAws } from '../../support/aws.ts';
import { dialerFor, echoThrough } from '../../support/dialling.ts';
import {
  createWorkspace,
  freePort,
  holdAtPrompt,
  output,
  scratchFolder,
  startSshd,
  startTcpTarget,
  startHttpTarget,
  systemProgram,
} from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { answerTransfer, transfer } from '../../support/traffic.ts';

const OTHER = 'i-1123456789abcdef0';
const POLICIES = { aws_ssm: 'Policy for SSM alone', aws_instance_connect: 'Policy for an endpoint' };

/** An instance whose sshd admits only the key that was pushed last. */
async function startInstance(more = {}) {
  const AuthorizedKeys = join(scratchFolder(), 'pushed');
  writeFileSync(AuthorizedKeys, '');
  const sshd = await startSshd({ config: [`AuthorizedKeysFile ${AuthorizedKeys}`] });
  return { sshd, instance: { Ports: { 22: sshd.port }, AuthorizedKeys, Subnet: 'subnet-1', ...more } };
}

describe.each(['aws_ssm', 'aws_instance_connect'])('SSH through %s', (block) => {
  const dialer = (aws, sshd, written = {}, settings = {}) =>
    dialerFor(
      {
        username: sshd.username,
        ...settings,
        [block]: { instance_id: INSTANCE, send_key: true, ...written },
      },
      machineWith({}, aws.env),
    );

  test('carries a half-close, SOCKS and a reverse forward, with no key and under the narrowest policy', async () => {
    const { sshd, instance } = await startInstance();
    const Allowed = actionsInGuide(POLICIES[block], 'Addition for send_key');
    const aws = await startAws({ Allowed, Instances: { [INSTANCE]: instance } });
    const [target, web, remotePort] = [
      await startTcpTarget(answerTransfer),
      await startHttpTarget(),
      await freePort(),
    ];
    const workspace = await createWorkspace(
      `provider "jumphost" {
        username = "${sshd.username}"
        host_key = "${sshd.hostKey.publicKey}"
        ${awsBlock(block, { send_key: true })}
      }
      data "jumphost_ssh" "target" { port = ${target.port} }
      data "jumphost_socks" "network" {}
      data "jumphost_reverse" "web" {
        remote_port = ${remotePort}
        port        = ${web.port}
      }
      output "port" { value = data.jumphost_ssh.target.local_port }
      output "socks" { value = data.jumphost_socks.network.socks5_url }`,
      { env: aws.env },
    );
    const apply = await holdAtPrompt(workspace);

    expect(await transfer(apply.port(), { seed: 1, up: 300_000, down: 300_000, halfClose: true })).toBe(
      'complete',
    );
    const curl = [
      systemProgram('curl'),
      '-fsS',
      '--proxy',
      apply.output('socks'),
      `http://127.0.0.1:${remotePort}`,
    ];
    expect(await output(curl, { env: {} })).toBe('hello');
    await apply.approve();

    await workspace.nothingLeft();
    expect([sshd.logins(), (await aws.state()).Violations]).toEqual([1, []]);
    expect(await sessionsEnded(aws)).toHaveLength(block === 'aws_ssm' ? 1 : 0);
  });

  test('pushes the key before each login, and knows each instance with the tags by its own id', async () => {
    const Tags = { Name: 'bastion' };
    const [first, second] = [await startInstance({ Tags }), await startInstance({ Tags })];
    const Allowed = actionsInGuide(POLICIES[block], 'Addition for send_key', 'Addition for instance_tags');
    const aws = await startAws({ Allowed, Instances: { [INSTANCE]: first.instance } });
    const { dial, warnings } = await dialer(aws, first.sshd, { instance_id: null, instance_tags: Tags });

    await dial();
    await aws.set({ Instances: { [INSTANCE]: { Tags, Stopped: true }, [OTHER]: second.instance } });
    expect(await echoThrough(await dial())).toBe('ping');

    const pushes = (await aws.state()).Calls.filter(({ Action }) => Action.endsWith('SendSSHPublicKey'));
    expect(pushes.map(({ Params }) => Params.InstanceId)).toEqual([INSTANCE, OTHER]);
    expect(warnings.map(({ code, cause }) => [code, /i-\w+/.exec(cause)?.[0]])).toEqual([
      ['host-key-accepted', INSTANCE],
      ['host-key-accepted', OTHER],
    ]);
  });

  test('checks the host key before it pushes a key, and waits for an sshd that is not up', async () => {
    const { sshd, instance } = await startInstance();
    const aws = await startAws({ Instances: { [INSTANCE]: instance } });
    const { dial } = await dialer(aws, sshd, {}, { host_key: sshd.key.publicKey });

    expect(await refusal(dial())).toMatchObject({ code: 'host-key-changed' });
    expect((await aws.state()).Calls.map(({ Action }) => Action).join()).not.toContain('SendSSHPublicKey');

    await sshd.stop();
    expect(await refusal(dial())).toMatchObject({
      transient: true,
      cause: expect.stringContaining('Unable to connect'),
    });
    await sessionsEnded(aws);
  });

  test('names each action that is missing from the policy', async () => {
    const { sshd, instance } = await startInstance();
    const aws = await startAws({ Instances: { [INSTANCE]: instance } });
    const actions = actionsInGuide(POLICIES[block], 'Addition for send_key');

    for (const action of actions.filter((name) => !/Resume|Terminate/.test(name))) {
      await aws.set({ Allowed: actions.filter((other) => other !== action) });
      expect(await refusal((await dialer(aws, sshd)).dial())).toMatchObject({
        code: 'aws-denied',
        transient: false,
        remedy: expect.stringContaining(action),
      });
    }
  });
});

test("the endpoint is the one named, else that of the instance's subnet, else one of its VPC", async () => {
  const { sshd, instance } = await startInstance();
  const aws = await startAws();
  const DnsName = new URL(aws.tlsUrl).host;
  const Endpoints = ['a', 'b', 'c'].map((letter) => ({
    Id: `eice-0000000${letter}`,
    Subnet: letter,
    DnsName,
  }));
  const used = async (Subnet, endpoint_id?) => {
    await aws.set({ Endpoints, Instances: { [INSTANCE]: { ...instance, Subnet } } });
    const settings = {
      username: sshd.username,
      aws_instance_connect: { instance_id: INSTANCE, send_key: true, endpoint_id },
    };
    await (await dialerFor(settings, machineWith({}, aws.env))).dial();
    return (await aws.state()).Calls.findLast(({ Action }) =>
      Action.endsWith('OpenTunnel'),
    ).Params.endpoint.at(-1);
  };

  expect([await used('b', 'eice-0000000c'), await used('b'), await used('z')]).toEqual(['c', 'b', 'a']);
});

test('max_tunnel_duration is asked for in seconds, by a clock that is 20 minutes slow', async () => {
  const { sshd, instance } = await startInstance();
  const aws = await startAws({ ClockAheadSeconds: 1200, Instances: { [INSTANCE]: instance } });
  const aws_instance_connect = { instance_id: INSTANCE, send_key: true, max_tunnel_duration: '30m' };

  await (await dialerFor({ username: sshd.username, aws_instance_connect }, machineWith({}, aws.env))).dial();

  const tunnels = (await aws.state()).Calls.filter(({ Action }) => Action.endsWith('OpenTunnel'));
  expect(tunnels).toMatchObject([{ Error: '', Params: { seconds: '1800' } }]);
});
