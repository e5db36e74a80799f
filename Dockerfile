FROM python:3.12-slim AS build
WORKDIR /source
RUN python -m venv /opt/timekept
COPY requirements requirements
# dev.txt only pins here: it holds the version of the PostgreSQL driver.
RUN /opt/timekept/bin/pip install --no-cache-dir -r requirements/runtime.txt -c requirements/dev.txt "psycopg[binary,pool]"
COPY . .
RUN /opt/timekept/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home timekept && install -d -o timekept -m 700 /data
COPY --from=build /opt/timekept /opt/timekept
ENV PATH=/opt/timekept/bin:$PATH TIMEKEPT_DATA=/data TIMEKEPT_HOST=0.0.0.0
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('TIMEKEPT_PORT') or 8470)); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["timekept"]
CMD ["serve"]
