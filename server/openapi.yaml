openapi: 3.0.3
info:
  title: timerd
  version: "1"
  description: >-
    Durable delays over HTTP. A 200 means that the change is in Redis. A request's content type and unknown fields are
    ignored, and field names match in any case.
  license: {name: Apache-2.0}
servers:
  - url: http://127.0.0.1:7080
security:
  - token: []
  - {}
tags:
  - {name: callbacks, description: The protocol of rosbit/delay-tasks.}
  - {name: jobs, description: The protocol of tkyshm/delay.}
paths:
  /handler/{cate}:
    parameters: [$ref: "#/components/parameters/cate"]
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
      responses: &plain
        "200": {$ref: "#/components/responses/OK"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
    delete:
      operationId: removeHandler
      tags: [callbacks]
      summary: Remove the category's handler, so that its tasks wait
      responses: *plain
  /task/{cate}:
    parameters: [$ref: "#/components/parameters/cate"]
    post:
      operationId: putTask
      tags: [callbacks]
      summary: Create a task, or replace the one with that key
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
      responses: *plain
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
                2XX: {description: Delivered. Any other answer is retried.}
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
      responses: *plain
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
                    properties: &task
                      timeToRun: {type: integer, format: int64, description: "When it is due, in Unix seconds."}
                      params: {$ref: "#/components/schemas/Payload"}
                      handler: {type: string, description: "Its own or else the category's, with any password masked. Empty if there is none."}
                      lastError: {type: string, description: Why the last attempt failed. Absent if none has.}
                      dead: {type: boolean, description: True once its attempts are spent. Otherwise absent.}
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
                    <<: *task
                    cate: {type: string}
                    key: {$ref: "#/components/schemas/Key"}
        4XX: {$ref: "#/components/responses/CallbackError"}
        5XX: {$ref: "#/components/responses/CallbackError"}
  /health:
    get:
      operationId: health
      summary: Whether Redis answers
      security: []
      responses:
        "200":
          description: It does.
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
      parameters: [$ref: "#/components/parameters/queue"]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Without exec_time or delay, or with a past time, the job is due now.
              properties:
                exec_time: {$ref: "#/components/schemas/Time"}
                delay: {$ref: "#/components/schemas/Delay"}
                data: {$ref: "#/components/schemas/Payload"}
                event: {type: string, maxLength: 1024}
                webhook: {$ref: "#/components/schemas/URL"}
                webhook_method: {type: string, enum: [POST, GET], default: POST, description: POST sends data as the body. GET sends none.}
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
                    receipt: {type: string, description: Present with X-Delay-Lease.}
        "408": {description: No job came due in time. There is no body.}
        4XX: {$ref: "#/components/responses/JobError"}
        5XX: {$ref: "#/components/responses/JobError"}
  /api/ack:
    post:
      operationId: ack
      tags: [jobs]
      summary: Finish jobs taken with X-Delay-Lease
      parameters: [$ref: "#/components/parameters/queue"]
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
  /openapi.yaml:
    get:
      operationId: describe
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
    cate: {name: cate, in: path, required: true, description: The category., schema: {type: string, maxLength: 200}}
    queue: {name: queue, in: query, schema: {type: string, maxLength: 200, default: default}}
  schemas:
    Key:
      description: 7 and "7" are one key. It comes back in the form in which it was sent.
      oneOf:
        - {type: integer, minimum: 1}
        - {type: string, minLength: 1, maxLength: 256}
    Time:
      description: Unix seconds, with or without quotes or a fraction, or an RFC 3339 time.
      oneOf: [type: number, type: string]
    Delay: {type: string, description: A time from now., example: 90s}
    Payload: {description: "Any JSON, up to 1 MiB. It arrives digit for digit.", nullable: true}
    URL: {type: string, maxLength: 4096, description: An http or https URL.}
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
    CallbackError:
      description: "400 bad input, 401 no token, 403 a web page, 404 no such task, 413 too large, 429 a limit, 503 no Redis."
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
      description: "400 bad input, 401 no token, 403 a web page, 413 too large, 429 a limit, 503 no Redis."
      content:
        application/json:
          schema:
            type: object
            required: [error]
            additionalProperties: false
            properties:
              error: {type: string, minLength: 1}
