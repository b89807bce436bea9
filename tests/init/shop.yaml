# An API with every oddity that a starting protocol must survive.
openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: https://{region}.shop.test/{version}/
    variables:
      region: {default: eu}
      version: {default: v1, enum: [v1, v2]}
paths:
  /orders:
    post:
      operationId: orders/create
      summary: "Place an order.\n} That is all."
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
      responses:
        201: &order
          description: An order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
        default: {description: An error}
    get:
      parameters:
        - {name: page-size, in: query, schema: {type: integer}}
        - {name: in, in: query, schema: {type: array, items: {type: string}}}
        - {name: session, in: query, schema: {type: string}}
      responses:
        200: {description: Orders}
  /orders/{order-id}:
    parameters:
      - $ref: "#/components/parameters/OrderId"
    get:
      operationId: choice
      responses: {200: *order}
    delete:
      operationId: choice
      responses: {204: {description: Gone}}
    patch:
      operationId: 注文
      requestBody:
        content:
          application/merge-patch+json:
            schema:
              oneOf:
                - properties: {order_id: {type: integer}, mixed: {type: string}}
                - properties: {'a "b"\c': {type: string}, mixed: {type: boolean}, on: {type: boolean}}
      responses: {200: *order}
  /orders/{id}/:
    delete:
      responses: {204: {description: The same route again}}
  /orders/{id}/pay:
    post:
      operationId: pay
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              properties:
                amount: {type: integer}
                password: {type: string}
      responses: {204: {description: Paid}}
  /files/{name}.{extension}:
    servers: [{url: /}]
    put:
      operationId: 2connection
      requestBody:
        content:
          application/octet-stream: {}
      responses: {200: {description: Stored}}
  /events:
    get:
      operationId: connection
      responses:
        200:
          description: One event, or all as they come
          content:
            text/event-stream: {}
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
components:
  parameters:
    OrderId: {name: order-id, in: path, required: true, schema: {type: integer}}
  schemas:
    Identified:
      properties:
        id: {type: integer, readOnly: true}
    Order:
      allOf:
        - $ref: "#/components/schemas/Identified"
        - $ref: "#/components/schemas/Order"
        - required: [quantity]
          properties:
            quantity: {type: integer}
            note: {type: string, nullable: true}
            tags: {type: [array, "null"], items: {type: string}}
            price: {anyOf: [{type: number}, {type: "null"}]}
            parent: {allOf: [{$ref: "#/components/schemas/Order"}], nullable: true}
