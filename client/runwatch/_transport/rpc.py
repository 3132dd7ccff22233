"""The contract's methods, each with the types of its request and its response.

A new RPC needs one line here. A test compares this table with the descriptors.
"""

from runwatch._transport.method import Streaming, Unary
from runwatch.v1 import access_service_pb2 as access
from runwatch.v1 import credit_service_pb2 as credit
from runwatch.v1 import output_service_pb2 as output
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import usage_service_pb2 as usage
from runwatch.v1 import webhook_service_pb2 as webhook
from runwatch.v1 import worker_service_pb2 as worker

GET = Unary(status.GetRequest, status.GetResponse)
BATCH_GET = Unary(status.BatchGetRequest, status.BatchGetResponse)
CANCEL = Unary(status.CancelRequest, status.CancelResponse)
WATCH = Streaming(status.WatchRequest, status.WatchResponse)
LIST = Unary(status.ListRequest, status.ListResponse)
LIST_EVENTS = Unary(status.ListEventsRequest, status.ListEventsResponse)
WAIT_IMAGES = Unary(status.WaitImagesRequest, status.WaitImagesResponse)
GET_GROUP = Unary(status.GetGroupRequest, status.GetGroupResponse)
CANCEL_GROUP = Unary(status.CancelGroupRequest, status.CancelGroupResponse)
DECIDE = Unary(status.DecideRequest, status.DecideResponse)

CREATE = Unary(worker.CreateRequest, worker.CreateResponse)
BATCH_CREATE = Unary(worker.BatchCreateRequest, worker.BatchCreateResponse)
CLAIM = Unary(worker.ClaimRequest, worker.ClaimResponse)
BATCH_CLAIM = Unary(worker.BatchClaimRequest, worker.BatchClaimResponse)
HEARTBEAT = Unary(worker.HeartbeatRequest, worker.HeartbeatResponse)
OPEN_SESSION = Streaming(worker.OpenSessionRequest, worker.OpenSessionResponse)
RENEW_SESSION = Unary(worker.RenewSessionRequest, worker.RenewSessionResponse)
LIST_WORKERS = Unary(worker.ListWorkersRequest, worker.ListWorkersResponse)
REPORT = Unary(worker.ReportRequest, worker.ReportResponse)
BATCH_REPORT = Unary(worker.BatchReportRequest, worker.BatchReportResponse)
SET_GROUP = Unary(worker.SetGroupRequest, worker.SetGroupResponse)
RERUN = Unary(worker.RerunRequest, worker.RerunResponse)
PURGE = Unary(worker.PurgeRequest, worker.PurgeResponse)

APPEND = Unary(output.AppendRequest, output.AppendResponse)
READ_OUTPUT = Streaming(output.ReadOutputRequest, output.ReadOutputResponse)
READ_LINES = Streaming(output.ReadLinesRequest, output.ReadLinesResponse)
GET_METRICS = Unary(output.GetMetricsRequest, output.GetMetricsResponse)
COMPARE = Unary(output.CompareRequest, output.CompareResponse)

GRANT = Unary(credit.GrantRequest, credit.GrantResponse)
GET_BALANCE = Unary(credit.GetBalanceRequest, credit.GetBalanceResponse)
REFUND = Unary(credit.RefundRequest, credit.RefundResponse)
DEBIT = Unary(credit.DebitRequest, credit.DebitResponse)
LIST_ENTRIES = Unary(credit.ListEntriesRequest, credit.ListEntriesResponse)
LIST_BALANCES = Unary(credit.ListBalancesRequest, credit.ListBalancesResponse)
SET_ACCOUNT = Unary(credit.SetAccountRequest, credit.SetAccountResponse)
LIST_ACCOUNTS = Unary(credit.ListAccountsRequest, credit.ListAccountsResponse)
SET_PRICE = Unary(credit.SetPriceRequest, credit.SetPriceResponse)
LIST_PRICES = Unary(credit.ListPricesRequest, credit.ListPricesResponse)
GET_RECEIPT_KEYS = Unary(credit.GetReceiptKeysRequest, credit.GetReceiptKeysResponse)

GET_USAGE = Unary(usage.GetUsageRequest, usage.GetUsageResponse)
ADJUST = Unary(usage.AdjustRequest, usage.AdjustResponse)
GET_OVERVIEW = Unary(usage.GetOverviewRequest, usage.GetOverviewResponse)

CREATE_WEBHOOK = Unary(webhook.CreateWebhookRequest, webhook.CreateWebhookResponse)
LIST_WEBHOOKS = Unary(webhook.ListWebhooksRequest, webhook.ListWebhooksResponse)
DELETE_WEBHOOK = Unary(webhook.DeleteWebhookRequest, webhook.DeleteWebhookResponse)
LIST_DELIVERIES = Unary(webhook.ListDeliveriesRequest, webhook.ListDeliveriesResponse)
REDELIVER = Unary(webhook.RedeliverRequest, webhook.RedeliverResponse)
ROTATE_WEBHOOK_SECRET = Unary(
    webhook.RotateWebhookSecretRequest, webhook.RotateWebhookSecretResponse
)

WHO_AM_I = Unary(access.WhoAmIRequest, access.WhoAmIResponse)
CREATE_TICKET = Unary(access.CreateTicketRequest, access.CreateTicketResponse)
