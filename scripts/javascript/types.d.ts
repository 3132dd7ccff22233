// The dashboard's names for the API's messages. `make lint` generates api/ from the protos, so a
// field that the contract lacks is a type error.
import type { ComponentChildren } from "preact";
import type * as access from "./api/runwatch/v1/access_service_pb.js";
import type * as credit from "./api/runwatch/v1/credit_service_pb.js";
import type * as event from "./api/runwatch/v1/event_pb.js";
import type * as generation from "./api/runwatch/v1/generation_pb.js";
import type * as job from "./api/runwatch/v1/job_pb.js";
import type * as operation from "./api/runwatch/v1/operation_pb.js";
import type * as output from "./api/runwatch/v1/output_service_pb.js";
import type * as run from "./api/runwatch/v1/run_pb.js";
import type * as status from "./api/runwatch/v1/status_service_pb.js";
import type * as usage from "./api/runwatch/v1/usage_service_pb.js";
import type * as webhook from "./api/runwatch/v1/webhook_service_pb.js";
import type * as worker from "./api/runwatch/v1/worker_service_pb.js";

declare global {
  type Children = ComponentChildren;

  type Account = credit.AccountJson;
  type Approval = run.ApprovalJson;
  type Comparison = output.ComparisonJson;
  type Delivery = webhook.DeliveryJson;
  type Filter = operation.FilterJson;
  type GeneratedImage = generation.ImageJson;
  type Group = status.GroupJson;
  type Identity = access.WhoAmIResponseJson;
  type Kind = operation.KindJson;
  type ListedWorker = worker.WorkerJson;
  type Machine = job.MachineJson;
  type MetricSummary = output.MetricSummaryJson;
  /** `readAt` is the page's own: the server's time at which a list gave it. */
  type Line = output.LineJson;
  type Operation = operation.OperationJson & { readAt?: number };
  type OperationEvent = event.EventJson;
  type Overview = usage.GetOverviewResponseJson;
  type Point = output.PointJson;
  type Series = output.SeriesJson;
  type State = operation.StateJson;
  type UsageRow = usage.UsageRowJson;
  type Webhook = webhook.WebhookJson;

  interface Calls {
    "Credit/GetBalance": [credit.GetBalanceRequestJson, credit.GetBalanceResponseJson];
    "Credit/ListAccounts": [credit.ListAccountsRequestJson, credit.ListAccountsResponseJson];
    "Credit/ListBalances": [credit.ListBalancesRequestJson, credit.ListBalancesResponseJson];
    "Credit/ListEntries": [credit.ListEntriesRequestJson, credit.ListEntriesResponseJson];
    "Credit/ListPrices": [credit.ListPricesRequestJson, credit.ListPricesResponseJson];
    "Credit/Refund": [credit.RefundRequestJson, credit.RefundResponseJson];
    "Output/Compare": [output.CompareRequestJson, output.CompareResponseJson];
    "Output/GetMetrics": [output.GetMetricsRequestJson, output.GetMetricsResponseJson];
    "Status/Cancel": [status.CancelRequestJson, status.CancelResponseJson];
    "Status/CancelGroup": [status.CancelGroupRequestJson, status.CancelGroupResponseJson];
    "Status/Decide": [status.DecideRequestJson, status.DecideResponseJson];
    "Status/Get": [status.GetRequestJson, status.GetResponseJson];
    "Status/GetGroup": [status.GetGroupRequestJson, status.GetGroupResponseJson];
    "Status/List": [status.ListRequestJson, status.ListResponseJson];
    "Status/ListEvents": [status.ListEventsRequestJson, status.ListEventsResponseJson];
    "Usage/GetOverview": [usage.GetOverviewRequestJson, usage.GetOverviewResponseJson];
    "Usage/GetUsage": [usage.GetUsageRequestJson, usage.GetUsageResponseJson];
    "Webhook/ListDeliveries": [
      webhook.ListDeliveriesRequestJson,
      webhook.ListDeliveriesResponseJson,
    ];
    "Webhook/ListWebhooks": [webhook.ListWebhooksRequestJson, webhook.ListWebhooksResponseJson];
    "Webhook/Redeliver": [webhook.RedeliverRequestJson, webhook.RedeliverResponseJson];
    "Webhook/RotateWebhookSecret": [
      webhook.RotateWebhookSecretRequestJson,
      webhook.RotateWebhookSecretResponseJson,
    ];
    "Worker/ListWorkers": [worker.ListWorkersRequestJson, worker.ListWorkersResponseJson];
    "Worker/Rerun": [worker.RerunRequestJson, worker.RerunResponseJson];
    "Worker/SetGroup": [worker.SetGroupRequestJson, worker.SetGroupResponseJson];
  }

  interface Streams {
    "Output/ReadLines": [output.ReadLinesRequestJson, output.ReadLinesResponseJson];
    "Output/ReadOutput": [output.ReadOutputRequestJson, output.ReadOutputResponseJson];
    "Status/Watch": [status.WatchRequestJson, status.WatchResponseJson];
  }
}
