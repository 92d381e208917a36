"""Whether the server is up, and where it searches."""

from lookalike.client.calls import Call, Operations, Steps, operation, send
from lookalike.specs.replies import Health


class HealthOperations(Operations):
    @operation
    def health(self) -> Steps[Health]:
        """The engine and the device, and why the GPU is not in use if it is not."""
        reply = yield from send(Call("GET", "/health"))
        return Health.model_validate_json(reply.content)
