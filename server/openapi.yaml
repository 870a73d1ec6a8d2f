openapi: 3.0.3
info:
  title: timerd
  version: "1"
  description: >-
    Durable delays over HTTP. A 200 means that the change is in Redis. A request's content type and unknown fields are
    ignored unless a route says otherwise, and field names match in any case. Limits of length are in bytes of UTF-8.
  license: {name: Apache-2.0, url: "https://www.apache.org/licenses/LICENSE-2.0"}
servers:
  - url: http://127.0.0.1:7080
security:
  - token: []
  - {}
tags:
  - {name: callbacks, description: The protocol of rosbit/delay-tasks.}
  - {name: jobs, description: The protocol of tkyshm/delay.}
  - {name: schedules, description: Jobs that repeat.}
  - {name: server, description: The server itself.}
paths:
  /handler/{cate}:
    parameters:
      - $ref: "#/components/parameters/cate"
    post:
      operationId: setHandler
      tags: [callbacks]
      summary: Set the category's handler
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [handler]
              properties:
                handler: {$ref: "#/components/schemas/URL"}
      responses:
        "200": {$ref: "#/components/responses/OK"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
    delete:
      operationId: removeHandler
      tags: [callbacks]
      summary: Remove the category's handler, so that its tasks wait
      responses:
        "200": {$ref: "#/components/responses/OK"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
  /task/{cate}:
    parameters:
      - $ref: "#/components/parameters/cate"
    post:
      operationId: putTask
      tags: [callbacks]
      summary: Create a task, or replace the one with that key
      parameters:
        - $ref: "#/components/parameters/traceparent"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Give either timestamp, which may be at most 60 seconds past, or delay.
              required: [key]
              properties:
                key: {$ref: "#/components/schemas/Key"}
                timestamp: {$ref: "#/components/schemas/Time"}
                delay: {$ref: "#/components/schemas/Delay"}
                params: {$ref: "#/components/schemas/Payload"}
                handler: {$ref: "#/components/schemas/URL"}
      responses:
        "200": {$ref: "#/components/responses/OK"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
      callbacks:
        due:
          "{$request.body#/handler}":
            post:
              summary: Sent to the task's handler, or else the category's
              requestBody:
                content:
                  application/json:
                    schema: {$ref: "#/components/schemas/Callback"}
              responses:
                2XX: {description: Delivered.}
                "410": {description: The delivery is dead at once.}
                default: {description: "It is tried again. After a 429 or 503 with Retry-After, that costs no attempt."}
    delete:
      operationId: deleteTask
      tags: [callbacks]
      summary: Remove a task, or deliver it now; 200 even if there is none
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              properties:
                key: {$ref: "#/components/schemas/Key"}
                exec: {type: boolean, default: false, description: Deliver it now instead of removing it.}
      responses:
        "200": {$ref: "#/components/responses/OK"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
  /task/{cate}/{key}:
    get:
      operationId: getTask
      tags: [callbacks]
      summary: Read a task
      parameters:
        - $ref: "#/components/parameters/cate"
        - {name: key, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The task.
          content:
            application/json:
              schema:
                type: object
                required: [code, msg, result]
                additionalProperties: false
                properties:
                  code: {type: integer, enum: [200]}
                  msg: {type: string, enum: [OK]}
                  result:
                    type: object
                    required: [timeToRun, params, handler]
                    additionalProperties: false
                    properties:
                      timeToRun: {$ref: "#/components/schemas/TimeToRun"}
                      params: {$ref: "#/components/schemas/Payload"}
                      handler: {$ref: "#/components/schemas/Handler"}
                      lastError: {$ref: "#/components/schemas/LastError"}
                      dead: {$ref: "#/components/schemas/Dead"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
  /tasks:
    get:
      operationId: listTasks
      tags: [callbacks]
      summary: Stream every task, as text unless JSON is accepted
      parameters:
        - {name: cate, in: query, description: Only this category., schema: {type: string}}
      responses:
        "200":
          description: The tasks. If Redis fails part-way, the connection is broken.
          content:
            text/plain:
              schema: {type: string}
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [cate, key, timeToRun, params, handler]
                  additionalProperties: false
                  properties:
                    timeToRun: {$ref: "#/components/schemas/TimeToRun"}
                    params: {$ref: "#/components/schemas/Payload"}
                    handler: {$ref: "#/components/schemas/Handler"}
                    lastError: {$ref: "#/components/schemas/LastError"}
                    dead: {$ref: "#/components/schemas/Dead"}
                    cate: {type: string}
                    key: {$ref: "#/components/schemas/Key"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
  /health:
    get:
      operationId: health
      tags: [server]
      summary: Whether a job would be accepted
      security: []
      responses:
        "200":
          description: It would.
          content:
            text/plain:
              schema: {type: string, enum: [OK]}
        "403": {$ref: "#/components/responses/CallbackError"}
        "503": {$ref: "#/components/responses/CallbackError"}
  /api/enqueue:
    post:
      operationId: enqueue
      tags: [jobs]
      summary: Add a job, for polling or for a webhook
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/traceparent"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: >-
                Give exec_time or delay. With neither, or with a past time, the job is due now; with neither, an unknown
                field or query parameter that names a time is refused.
              properties:
                exec_time: {$ref: "#/components/schemas/Time"}
                delay: {$ref: "#/components/schemas/Delay"}
                data: {$ref: "#/components/schemas/Payload"}
                event: {$ref: "#/components/schemas/Event"}
                webhook: {$ref: "#/components/schemas/URL"}
                webhook_method: {$ref: "#/components/schemas/Method"}
      responses:
        "200":
          description: The job is in Redis.
          content:
            application/json:
              schema:
                type: object
                required: [job_uid]
                additionalProperties: false
                properties:
                  job_uid: {$ref: "#/components/schemas/UID"}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /api/dequeue:
    get:
      operationId: dequeue
      tags: [jobs]
      summary: Wait for due jobs
      parameters:
        - $ref: "#/components/parameters/queue"
        - {name: limit, in: query, description: "The most jobs to take. More than 256 means 256.", schema: {type: integer, minimum: 1, default: 100}}
        - {name: X-Delay-Timeout, in: header, description: Seconds to wait. More than 60 means 60., schema: {type: number, minimum: 0, default: 10}}
        - name: X-Delay-Lease
          in: header
          description: Seconds in which to acknowledge each job, or it comes back. Without it, a job is finished once the reply is written.
          schema: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 86400}
      responses:
        "200":
          description: The jobs, oldest first.
          content:
            application/json:
              schema:
                type: array
                minItems: 1
                items:
                  type: object
                  required: [uid, data]
                  additionalProperties: false
                  properties:
                    uid: {$ref: "#/components/schemas/UID"}
                    data: {$ref: "#/components/schemas/Payload"}
                    event: {type: string, description: Absent if the job has none.}
                    schedule: {type: string, description: "The id of its schedule, if it has one."}
                    slot: {type: string, format: date-time, description: The slot of that schedule.}
                    traceparent: {type: string, description: "That of the request that added it, if that had one."}
                    tracestate: {type: string, description: Likewise.}
                    receipt: {type: string, description: Present with X-Delay-Lease.}
        "408": {description: No job came due in time. There is no body.}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /api/ack:
    post:
      operationId: ack
      tags: [jobs]
      summary: Finish jobs taken with X-Delay-Lease
      parameters:
        - $ref: "#/components/parameters/queue"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [receipts]
              properties:
                receipts: {type: array, items: {type: string}}
      responses:
        "200":
          description: Stale receipts were ignored.
          content:
            application/json:
              schema:
                type: object
                required: [acknowledged]
                additionalProperties: false
                properties:
                  acknowledged: {type: integer, description: How many jobs were finished.}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /api/schedules:
    get:
      operationId: listSchedules
      tags: [schedules]
      summary: Stream a queue's schedules
      parameters:
        - $ref: "#/components/parameters/queue"
      responses:
        "200":
          description: The schedules, in no set order. If Redis fails part-way, the connection is broken.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Schedule"}}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /api/schedules/{id}:
    parameters:
      - {name: id, in: path, required: true, description: "Up to 200 bytes, with no slash.", schema: {type: string}}
      - $ref: "#/components/parameters/queue"
    put:
      operationId: putSchedule
      tags: [schedules]
      summary: Create a schedule, or edit the one with that id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Give either cron or every. An unknown field is refused, but for those of a reply.
              properties:
                cron: {type: string, description: "A cron spec, of up to 1,000 bytes.", example: 0 9 * * MON-FRI}
                zone: {type: string, description: The IANA zone of cron. The default is UTC., example: Europe/Berlin}
                every: {$ref: "#/components/schemas/Delay"}
                until: {$ref: "#/components/schemas/Time"}
                paused: {type: boolean, description: "Without it, the schedule stays as it is."}
                data: {$ref: "#/components/schemas/Payload"}
                event: {$ref: "#/components/schemas/Event"}
                webhook: {$ref: "#/components/schemas/URL"}
                webhook_method: {$ref: "#/components/schemas/Method"}
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
    get:
      operationId: getSchedule
      tags: [schedules]
      summary: Read a schedule
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
    delete:
      operationId: deleteSchedule
      tags: [schedules]
      summary: Delete a schedule; 200 even if there is none
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema:
                type: object
                required: [deleted]
                additionalProperties: false
                properties:
                  deleted: {type: boolean, description: Whether there was one.}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /metrics:
    get:
      operationId: metrics
      tags: [server]
      summary: Metrics for Prometheus; the command has them, and an embedded server does not
      responses:
        "200":
          description: The metrics, also while Redis is away.
          content:
            text/plain:
              schema: {type: string}
        4XX:
          description: "401 no token, 403 a web page, 429 too many wrong tokens."
          content:
            text/plain:
              schema: {type: string}
  /openapi.yaml:
    get:
      operationId: describe
      tags: [server]
      summary: This description
      responses:
        "200":
          description: This description.
          content:
            application/yaml: {}
        4XX: {$ref: "#/components/responses/CallbackError"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed if the server has a token.}
  parameters:
    cate: {name: cate, in: path, required: true, description: "The category: up to 200 bytes, with no slash.", schema: {type: string}}
    queue: {name: queue, in: query, description: "Up to 200 bytes, with no slash.", schema: {type: string, default: default}}
    traceparent: {name: traceparent, in: header, description: "Passed on to the receiver, with tracestate.", schema: {type: string}}
  schemas:
    Key:
      description: A whole number below 2^64, or a string of up to 256 bytes. 7 and "7" are one key, which comes back as it was sent.
      oneOf:
        - {type: integer, minimum: 1}
        - {type: string, minLength: 1}
    Time:
      description: Unix seconds, with or without quotes or a fraction, or an RFC 3339 time; from 2001 on. 0 is no time.
      oneOf:
        - {type: number, minimum: 0}
        - {type: string}
    Delay: {type: string, description: A duration with its units., example: 90s}
    Payload:
      description: Any JSON, up to 1 MiB. It arrives digit for digit.
      anyOf:
        - {type: object, nullable: true}
        - {type: array, items: {}}
        - {type: string}
        - {type: number}
        - {type: boolean}
    Event: {type: string, description: "A label for a polled job, of up to 1,024 bytes."}
    URL: {type: string, description: "An http or https URL, of up to 4,096 bytes."}
    Method: {type: string, enum: [POST, GET], default: POST, description: POST sends data as the body. GET sends none.}
    TimeToRun: {type: integer, format: int64, description: "When it is due, in Unix seconds."}
    Handler: {type: string, description: "Its own or else the category's, with any password masked. Empty if there is none."}
    LastError: {type: string, description: Why the last attempt failed. Absent if it did not.}
    Dead: {type: boolean, description: True once its attempts are spent. Otherwise absent.}
    Schedule:
      type: object
      required: [id, paused, next]
      additionalProperties: false
      properties:
        id: {type: string}
        cron: {type: string}
        zone: {type: string}
        every: {$ref: "#/components/schemas/Delay"}
        until: {type: string, format: date-time}
        paused: {type: boolean}
        event: {$ref: "#/components/schemas/Event"}
        webhook: {type: string, description: With any password masked.}
        webhook_method: {$ref: "#/components/schemas/Method"}
        next:
          type: array
          description: Its coming runs, in its zone. There are none while it is paused.
          maxItems: 5
          items: {type: string, format: date-time}
        last_success: {type: string, format: date-time}
        last_error: {$ref: "#/components/schemas/LastError"}
        dead: {type: boolean, description: True if its last slot was given up. Otherwise absent.}
        data: {$ref: "#/components/schemas/Payload"}
    UID: {type: string, pattern: "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"}
    Callback:
      type: object
      required: [cate, key, params, inAdvance]
      additionalProperties: false
      properties:
        cate: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        params: {$ref: "#/components/schemas/Payload"}
        inAdvance: {type: boolean, description: True after a DELETE with exec.}
  responses:
    OK:
      description: Done.
      content:
        application/json:
          schema:
            type: object
            required: [code, msg]
            additionalProperties: false
            properties:
              code: {type: integer, enum: [200]}
              msg: {type: string, enum: [OK]}
    Schedule:
      description: The schedule. The reply to a PUT leaves out its data.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Schedule"}
    CallbackError:
      description: "400 bad input, 401 no token, 403 a web page, 404 no such task, 413 too large, 429 a limit, 500 damaged data, 503 no Redis or no memory."
      content:
        application/json:
          schema:
            type: object
            required: [code, msg]
            additionalProperties: false
            properties:
              code: {type: integer, description: The HTTP status.}
              msg: {type: string, minLength: 1}
    JobError:
      description: "400 bad input, 401 no token, 403 a web page, 404 no such schedule, 413 too large, 429 a limit, 500 damaged data, 503 no Redis or no memory."
      content:
        application/json:
          schema:
            type: object
            required: [error]
            additionalProperties: false
            properties:
              error: {type: string, minLength: 1}
