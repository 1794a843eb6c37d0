openapi: 3.1.0
info: {title: Trellis uploads, version: "1"}
paths:
  /api/resumes:
    post:
      operationId: upload_resume
      summary: Add a CV to the user's Trellis profile.
      requestBody:
        content:
          multipart/form-data:
            schema:
              type: object
              required: [file]
              properties:
                file: {type: string, format: binary}
      responses:
        "200": {description: The new resume.}
