// The stand-in is worth something only if AWS's own clients pass through it, and it refuses what AWS would.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { awsCliEnv, startCliSession } from '../../support/aws-cli.ts';
import { INSTANCE, sessionsEnded, startAws } from '../../support/aws.ts';
import {
  createWorkspace,
  familyOf,
  generateKey,
  hcl,
  scratchFolder,
  startHttpTarget,
  startSshd,
  startTcpTarget,
  waitFor,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { answerTransfer, transfer } from '../../support/traffic.ts';

test('the AWS CLI and its plugin carry data through it, with faults, and resume', async () => {
  const aws = await startAws({ UnsignedChannel: true, NotReadyMs: 300 });
  const { cli, port, ready } = await startCliSession(aws, (await startTcpTarget(answerTransfer)).port);
  await ready();
  const many = (count, bytes) =>
    Promise.all(Array.from({ length: count }, (_, seed) => transfer(port, { seed, up: bytes, down: bytes })));

  expect(new Set(await many(20, 20_000))).toEqual(new Set(['complete']));
  await aws.set({ DropEvery: 41, KeepAcks: true, DuplicateEvery: 7, DelayEvery: 11, PauseEvery: 293 });
  expect(await many(1, 200_000)).toEqual(['complete']);

  await aws.set({ DropEvery: 0, DuplicateEvery: 0, DelayEvery: 0, PauseEvery: 0 });
  await aws.closeSockets();
  await waitFor('the resume', async () => (await aws.state()).Sessions[0].Sockets === 2);
  expect(await many(1, 1000)).toEqual(['complete']);

  process.kill(familyOf(cli.pid).at(-1), 'SIGINT');
  expect(await sessionsEnded(aws)).toMatchObject([{ EndedBy: 'flag', Streams: 22 }]);
  expect((await aws.state()).Violations).toEqual([]);
});

test('the AWS CLI is refused with a wrong secret', async () => {
  const { cli } = await startCliSession(await startAws(), 5432, { AWS_SECRET_ACCESS_KEY: 'wrong' });

  expect((await cli.finished).stderr).toContain('InvalidSignatureException');
});

test('the plugin takes no message with a wrong digest, and takes the same one with the right digest', async () => {
  const aws = await startAws({ UnsignedChannel: true, WrongDigests: true });
  const { cli, ready } = await startCliSession(aws, 5432);
  const session = async () => (await aws.state()).Sessions[0];

  await cli.until('it had ignored the handshake thrice', async () => (await session())?.Forwarded >= 3);
  expect(await session()).toMatchObject({ Messages: 0 });

  await aws.set({ WrongDigests: false });
  await ready();
});

const CLI_SETTINGS = {
  'AWS Systems Manager': `
    proxy_command = [
      "aws", "ssm", "start-session", "--target", "%h",
      "--document-name", "AWS-StartSSHSession", "--parameters", "portNumber=%p",
    ]
    command_env = { AWS_PROFILE = "production" }`,
  'EC2 Instance Connect Endpoint': `
    private_key_file = "~/.ssh/id_ed25519"
    proxy_command    = ["aws", "ec2-instance-connect", "open-tunnel", "--instance-id", "%h", "--remote-port", "%p"]
    before_connect_command = [
      "aws", "ec2-instance-connect", "send-ssh-public-key",
      "--instance-id", "${INSTANCE}", "--instance-os-user", "ec2-user",
      "--ssh-public-key", "file://\${pathexpand("~/.ssh/id_ed25519.pub")}",
    ]`,
};

test.each(Object.keys(CLI_SETTINGS))('the AWS CLI works as a proxy command for %s', async (way) => {
  const [key, pushed] = [await generateKey(), join(scratchFolder(), 'pushed')];
  const isPushed = way !== 'AWS Systems Manager';
  writeFileSync(pushed, isPushed ? '' : key.publicKey);
  const sshd = await startSshd({ config: [`AuthorizedKeysFile ${pushed}`] });
  const aws = await startAws({
    UnsignedChannel: true,
    Instances: { [INSTANCE]: { Ports: { 22: sshd.port }, AuthorizedKeys: pushed, Subnet: 'subnet-1' } },
    Endpoints: [{ Id: 'eice-0123456789abcdef0', Subnet: 'subnet-1', DnsName: 'eice.aws.test' }],
  });
  const recipe = `provider "jumphost" {
      hostname = ${hcl(INSTANCE)}
      username = ${hcl(sshd.username)}
      ${CLI_SETTINGS[way].replace('ec2-user', sshd.username)}
    }`;
  // The CLI insists on port 443 of an endpoint, so the stand-in serves as its proxy.
  const env = { ...(await awsCliEnv(aws)), HTTPS_PROXY: aws.url, NO_PROXY: 'localhost' };
  const workspace = await createWorkspace(
    `${recipe}
    data "jumphost_ssh" "web" { url = "${(await startHttpTarget()).url}" }
    data "http" "page" { url = data.jumphost_ssh.web.local_url }
    output "page" { value = data.http.page.response_body }`,
    { env },
  );
  writeFiles(env.HOME, {
    '.aws/config': '[profile production]\n',
    '.ssh/id_ed25519': key.privateKey,
    '.ssh/id_ed25519.pub': key.publicKey,
  });

  await workspace.apply();

  expect(workspace.outputs()).toEqual({ page: 'hello' });
  expect((await aws.state()).Violations).toEqual([]);
});
