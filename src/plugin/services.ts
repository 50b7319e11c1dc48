import { grpc, plugin } from './generated/messages.cjs';
import { addProviderService } from './provider-service.ts';
import type { Provider } from './provider.ts';
import { Rpc } from './rpc.ts';

/** All that Terraform calls. `exit` ends the process. */
export function createServer(provider: Provider, exit: () => void): Rpc {
  const rpc = new Rpc();
  addProviderService(rpc, provider);
  addGoPluginServices(rpc, exit);
  return rpc;
}

function addGoPluginServices(rpc: Rpc, exit: () => void): void {
  const { CheckRequest, CheckResponse } = grpc.health.v1;
  rpc.serve(
    { path: '/grpc.health.v1.Health/Check', request: CheckRequest, response: CheckResponse },
    (check) => ({
      status: ['', 'plugin'].includes(check.service)
        ? CheckResponse.Status.SERVING
        : CheckResponse.Status.UNKNOWN,
    }),
  );
  rpc.serve(
    { path: '/plugin.GRPCController/Shutdown', request: plugin.Empty, response: plugin.Empty },
    (_, { afterwards }) => {
      afterwards(exit);
      return {};
    },
  );
}
