"""The network adapters, which hand each call to `rpc.dispatch`."""
